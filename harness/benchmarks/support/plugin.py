"""An asv plugin: asv's own commands see only what `asv run` recorded.

asv takes every JSON file under `results/` for a result of one of this repository's commits. Those
in `history/` and `gpu/` are not, and only `dtypegate dashboard` shows them.
"""

from pathlib import Path


def setup():
    from asv import results

    walk = results.iter_results_paths

    def own_results(folder):
        if (Path(folder) / "machine.json").exists():
            yield from walk(folder)
        for machine in sorted(Path(folder).glob("*/machine.json")):
            yield from walk(str(machine.parent))

    results.iter_results_paths = own_results
