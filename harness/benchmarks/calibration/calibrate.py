"""How often `dtypegate bench` raises a false alarm or misses a slowdown, beside two other tools.

    python harness/benchmarks/calibration/calibrate.py -o results/calibration/NAME.json

This folder is not a package, so asv does not look in it.
"""

from __future__ import annotations

import argparse
import contextlib
import datetime
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

import rivals
from workloads import NAMES, write_version

from dtypegate.commands.bench.command import compare_overhead
from dtypegate.config.settings import Settings
from dtypegate.files import write_atomically
from dtypegate.model.results import Result
from dtypegate.worker.interpreter import Interpreter

SCHEMA = 1


class Tally:
    """The comparisons of one tool at one planted slowdown."""

    def __init__(self) -> None:
        self.statuses: Counter[str] = Counter()
        self.figures: dict[str, list[float]] = defaultdict(list)

    def add(self, status: str, **figures: float | None) -> None:
        self.statuses[status] += 1
        for name, figure in {**figures, "load": os.getloadavg()[0]}.items():
            if figure is not None:
                self.figures[name].append(figure)

    def to_json(self) -> dict[str, object]:
        spreads = {
            name: {pick.__name__: round(pick(values), 4) for pick in (min, statistics.median, max)}
            for name, values in self.figures.items()
        }
        return {"comparisons": self.statuses.total(), "statuses": self.statuses, **spreads}


Tallies = dict[tuple[str, int], Tally]


def bench(old: Path, new: Path, functions: list[str], **options) -> tuple[list[Result], dict]:
    settings = Settings(
        stmt=tuple(f"{name}()" for name in functions), setup=("from work import *",), **options
    )
    sides = [Interpreter(paths=(str(folder),)) for folder in (old, new)]
    wall, cpu = time.monotonic(), sum(os.times()[:4])
    results = list(compare_overhead(settings, *sides).results)
    return results, {"seconds": time.monotonic() - wall, "cpu_seconds": sum(os.times()[:4]) - cpu}


def one_trial(tool: str, trial: int, old: Path, news: dict[int, Path], tallies: Tallies) -> None:
    name = NAMES[trial % len(NAMES)]
    if tool == "time":
        for percent in (0, 10):
            (result,), cost = bench(old, news[percent], [name])
            tallies[tool, percent].add(result.status.value, ratio=result.ratio, **cost)
    elif tool == "instructions":  # starting callgrind is the cost, so a run counts six functions
        functions = [*NAMES, *(f"equal_{each}" for each in NAMES)]
        results, cost = bench(old, news[3], functions, method=tool, threshold=2.0)
        for result in results:
            percent = 0 if "equal_" in result.operation else 3
            tallies[tool, percent].add(result.status.value, ratio=result.ratio, **cost)
    else:
        alarms = rivals.asv_alarms if tool == "asv" else rivals.pytest_benchmark_alarms
        for percent, alarm in zip((0, 10), alarms(name, old, [news[0], news[10]]), strict=True):
            tallies[tool, percent].add("fail" if alarm else "pass")


@contextlib.contextmanager
def busy_processes(number: int) -> Iterator[None]:
    spinning = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(number)]
    try:
        yield
    finally:
        for process in spinning:
            process.kill()
            process.wait()


def document(tallies: Tallies, busy: int) -> dict[str, object]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return {
        "schema": SCHEMA,
        "date": datetime.date.today().isoformat(),
        "environment": {
            "cpu": models[0] if models else platform.machine(),
            "cores": os.cpu_count(),
            "python": platform.python_version(),
            **{name: metadata.version(name) for name in ("dtypegate", "pytest-benchmark", "asv")},
        },
        "busy_processes": busy,
        "rows": [
            {"tool": tool, "percent_slower": percent, **tally.to_json()}
            for (tool, percent), tally in sorted(tallies.items())
        ],
    }


def main() -> None:
    trials = {"time": 100, "instructions": 10, "pytest-benchmark": 12, "asv": 12}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--busy", type=int, default=1, help="processes that spin meanwhile")
    for tool, default in trials.items():
        parser.add_argument(f"--{tool}", dest=tool, type=int, default=default, metavar="TRIALS")
    given = parser.parse_args()
    # The tools are interleaved evenly, so that all meet the same conditions.
    trials = {tool: getattr(given, tool) for tool in trials}
    plan = sorted((trial / n, tool, trial) for tool, n in trials.items() for trial in range(n))
    tallies: Tallies = defaultdict(Tally)
    given.output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, busy_processes(given.busy):
        old = write_version(Path(folder, "old"), 0)
        news = {each: write_version(Path(folder, f"plus-{each}"), each) for each in (0, 3, 10)}
        for done, (_, tool, trial) in enumerate(plan, start=1):
            one_trial(tool, trial, old, news, tallies)
            text = json.dumps(document(tallies, given.busy), indent=2)
            write_atomically(given.output, text + "\n")
            print(f"[{done}/{len(plan)}] {tool}", file=sys.stderr)


if __name__ == "__main__":
    main()
