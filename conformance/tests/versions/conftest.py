import textwrap

import pytest

from dtypegate.commands.versions import snapshot_file
from dtypegate.commands.versions.comparing import compare_sides
from dtypegate.commands.versions.diff import open_sides, run_diff
from dtypegate.commands.versions.snapshot import take_snapshot
from dtypegate.config.gather import gather_settings
from dtypegate.environments import parse_source
from dtypegate.model.results import merge_by_cause
from dtypegate.registry import registry


class Versions:
    """Two folders of modules, and the comparisons between them."""

    def __init__(self, folder):
        self.old, self.new = folder / "old", folder / "new"
        self.snapshot = folder / "snapshot.json"
        self.old.mkdir()
        self.new.mkdir()

    def write(self, name, old, new, head=""):
        for folder, text in ((self.old, old), (self.new, new)):
            (folder / f"{name}.py").write_text(head + textwrap.dedent(text))

    def record(self, *targets, suites, **options):
        settings = gather_settings(targets, suites=suites, path=[self.old], jobs=1, **options)
        self.snapshot.write_text(snapshot_file.dumps(take_snapshot(settings, suites)))

    def diff(self, *targets, suites, old=None, new=None, **options):
        settings = gather_settings(targets, suites=suites, jobs=1, **options)
        sides = str(old or self.old), str(new or self.new)
        return run_diff(*sides, settings, named_suites=suites).results

    def compare(self, check_ids, *targets, **options):
        """Only these checks, which is much quicker than their suites."""
        settings = gather_settings(targets, jobs=1, **options)
        sources = (parse_source(str(folder)) for folder in (self.old, self.new))
        with open_sides(*sources, settings, {}) as sides:
            checks = [registry().checks[id] for id in check_ids]
            return merge_by_cause(compare_sides(*sides, checks))


@pytest.fixture(scope="session")
def versions(tmp_path_factory):
    return lambda: Versions(tmp_path_factory.mktemp("versions"))
