"""One side of a comparison: a source that runs, or a snapshot of one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from dtypegate.authoring import Check, Comparison, Recording, SubjectInfo
from dtypegate.config.settings import Settings
from dtypegate.engine.plan import Key
from dtypegate.engine.runner import OnProgress
from dtypegate.model.results import Result, Status
from dtypegate.registry import registry

FAULTS = (Status.FAIL, Status.WARN)


@dataclass(frozen=True)
class Absence:
    """Why a declared subject did not load."""

    message: str
    #: What is simply not there. None means that something is there, but broken.
    missing: Literal["module", "name"] | None


@dataclass(frozen=True)
class Mishap:
    """Stands for an answer that a worker could not give."""

    message: str
    crashed: bool
    #: For a crash: the worker was stopped for passing a limit.
    killed: bool = False


class Side(Protocol):
    label: str
    #: `source`, `python` and `packages`.
    description: Mapping[str, Any]
    subjects: dict[str, SubjectInfo]
    #: By the label of the declared subject.
    absences: dict[str, Absence]
    #: By label too: why a subject loaded only without its mirror, header or maps.
    defects: dict[str, str]

    def look_for(self, subject: SubjectInfo) -> None:
        """Add a subject that a scan did not find, if it is there under that name after all."""

    def obstacle(self, name: str, check: Check) -> str | None:
        """Why this side has nothing to say for the check, or None if it has."""

    def records(self, check: Check, recording: Recording, names: Sequence[str]) -> dict[str, Any]:
        """Each subject's record, or a `Mishap`."""

    def verdicts(
        self, keys: Sequence[Key], on_progress: OnProgress | None = None
    ) -> dict[Key, list[Result]]:
        """The results of checks that look at one version."""


def chosen_checks(settings: Settings, named: Sequence[str]) -> list[Check]:
    """`named` holds the suites from the command line, which alone can leave out `members`."""
    own = {name for spec in settings.subjects for name in spec.suites}
    chosen = []
    for suite in registry().suites.values():
        if named:
            is_chosen = suite.name in named
        elif settings.suites and suite.default and not only_compares(suite.name):
            is_chosen = suite.name in settings.suites
        else:
            is_chosen = suite.default or suite.in_diff or suite.name in {*own, *settings.suites}
        if is_chosen:
            chosen += [check for check in suite.checks if check.run or check.comparison]
    return chosen


def only_compares(suite: str) -> bool:
    """A config lists suites for `check`, so it never means to leave out one of these."""
    return not any(check.run for check in registry().suites[suite].checks)


def comparisons(checks: Sequence[Check]) -> list[tuple[Check, Comparison]]:
    return [(check, check.comparison) for check in checks if check.comparison]


def applies(check: Check, subject: SubjectInfo) -> bool:
    return check.kind in (subject.kind, "any")
