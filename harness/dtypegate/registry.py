"""The suites, kinds and profiles that entry points publish: ours, and any third party's."""

from __future__ import annotations

import dataclasses
import fnmatch
import functools
import itertools
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from dtypegate.authoring import Check, SubjectKind, SubjectSpec, Suite
from dtypegate.model.errors import UsageError, unknown
from dtypegate.model.wording import describe
from dtypegate.worker.plugins import suites_from
from dtypegate.worker.subjects.kinds import BUILT_IN, kind_of

LOAD = Check(
    id="run.load",
    law="The subject can be imported and is what its settings say.",
    why="Nothing is known about a subject that did not load, so the run cannot be green.",
    remedy="Follow the message: it names what is missing or what the import did.",
)
STALE_WAIVER = Check(
    id="run.stale_waiver",
    law="Every waiver whose check ran still covers a fault.",
    why="A waiver that outlives its fault would hide the fault's return.",
    remedy="Delete the waiver from the config.",
)
DISCOVERY = Check(
    id="run.discovery",
    law="A report on a package says what in it was left out, and why.",
    why="Green on a few side enums says nothing of a dtype that was never found.",
    remedy="Name what matters as a target of its own; the message says how.",
    severity="warn",
)
_OWN = Suite(
    "run", "What the harness itself reports.", (LOAD, DISCOVERY, STALE_WAIVER), default=False
)


@dataclass(frozen=True)
class Registry:
    suites: Mapping[str, Suite]
    checks: Mapping[str, Check]
    #: For each check's id, the entry point through which a worker finds it.
    sources: Mapping[str, str]
    #: For each package that holds checks, the folder from which a worker imports it.
    packages: Mapping[str, str]
    #: In the order in which they are tried on a spec.
    kinds: Mapping[str, SubjectKind]
    #: The entry points that workers need in order to load subjects.
    kind_sources: tuple[str, ...]

    @property
    def operation_names(self) -> set[str]:
        """The names of the checks that `bench` measures, without their suite."""
        return {check.id.partition(".")[2] for check in self.checks.values() if check.operations}

    def kind_of(self, spec: SubjectSpec) -> SubjectKind:
        return kind_of(spec, self.kinds.values())

    def suite(self, name: str) -> Suite:
        if name not in self.suites:
            raise unknown("suite", name, set(self.suites) - {_OWN.name})
        return self.suites[name]

    def matching(self, pattern: str) -> list[Check]:
        """The checks that an id, a suite's name or a pattern such as `pickle.*` stands for."""
        if pattern in self.checks:
            return [self.checks[pattern]]
        found = [check for check in self.checks.values() if matches(check.id, pattern)]
        if not found:
            raise unknown("check", pattern, self.checks)
        return found


def matches(check_id: str, pattern: str) -> bool:
    return fnmatch.fnmatchcase(check_id, pattern) or check_id.partition(".")[0] == pattern


@functools.cache
def registry() -> Registry:
    suites: dict[str, Suite] = {}
    sources: dict[str, str] = {}
    packages: dict[str, str] = {}
    kinds: dict[str, list[SubjectKind]] = {}
    points = metadata.entry_points(group="dtypegate.suites")
    # Ours first, so that a third party's checks join our suites rather than the reverse.
    for point in sorted(points, key=lambda point: (point.name != "builtin", point.name)):
        try:
            published = suites_from(point.value)
        except Exception as error:
            raise UsageError(
                f"the suite plugin {point.value} does not load: {describe(error)}. "
                "Fix or uninstall it."
            ) from None
        for suite in published:
            for check in suite.checks:
                if check.id in sources or check.suite != suite.name:
                    raise UsageError(
                        f"{point.value} gives a check the id {check.id!r}, which must be "
                        f"unique and start with '{suite.name}.'."
                    )
                sources[check.id] = point.value
            if suite.kinds or suite.validate_loaded:
                kinds.setdefault(point.value, []).extend(suite.kinds)
            known = suites.setdefault(suite.name, dataclasses.replace(suite, checks=()))
            suites[suite.name] = dataclasses.replace(known, checks=(*known.checks, *suite.checks))
        package = point.module.partition(".")[0]
        packages[package] = _folder_holding(package)
    if not suites:
        raise UsageError("no suites are registered. Install dtypegate with pip, not by its path.")
    suites[_OWN.name] = _OWN
    checks = {check.id: check for suite in suites.values() for check in suite.checks}
    # Third-party kinds go first: ours would mistake their files and folders for checkpoints.
    kinds = dict(sorted(kinds.items(), key=lambda it: it[0].startswith("dtypegate_suites:")))
    by_name = _by_name([*itertools.chain(*kinds.values()), *BUILT_IN])
    for check in checks.values():
        if check.kind not in (*by_name, "any"):
            raise UsageError(f"{check.id}: {unknown('kind', check.kind, by_name)}")
    return Registry(suites, checks, sources, packages, by_name, tuple(kinds))


def _by_name(kinds: list[SubjectKind]) -> dict[str, SubjectKind]:
    by_name: dict[str, SubjectKind] = {}
    for kind in kinds:
        if by_name.setdefault(kind.name, kind) is not kind:
            raise UsageError(f"two kinds of subject are named {kind.name!r}. Rename the plugin's.")
    return by_name


def _folder_holding(package: str) -> str:
    module = sys.modules[package]
    if module.__file__ is None:
        return str(Path(next(iter(module.__path__))).parent)
    return str(Path(module.__file__).parents[1 if hasattr(module, "__path__") else 0])


def profiles() -> dict[str, Path]:
    """Each entry point names a package, and each `NAME.toml` in that package is a profile."""
    return {
        file.stem: file
        for point in metadata.entry_points(group="dtypegate.profiles")
        for folder in point.load().__path__
        for file in sorted(Path(folder).glob("*.toml"))
    }
