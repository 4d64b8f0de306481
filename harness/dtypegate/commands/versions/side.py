"""One side of a comparison, OLD or NEW: a source that runs, or a snapshot of one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

from dtypegate.authoring import Check, Comparison, Finding, Recording, SubjectInfo
from dtypegate.engine.plan import Key
from dtypegate.engine.pool import LoadError
from dtypegate.engine.runner import OnProgress
from dtypegate.model.results import Result, Status

FAULTS = (Status.FAIL, Status.WARN)


class Side(Protocol):
    label: str
    #: `source`, `python` and `packages`.
    description: Mapping[str, Any]
    subjects: dict[str, SubjectInfo]
    #: By the label of each declared subject that did not load.
    load_failures: dict[str, LoadError]
    #: By label too: why a subject loaded only without its mirror, header or maps.
    partial_loads: dict[str, LoadError]

    def look_for(self, subject: SubjectInfo) -> None:
        """Add a subject that a scan did not find, if it is there under that name after all."""

    def obstacle(self, subject: SubjectInfo, check: Check) -> Finding | None:
        """Why this side has nothing to say for the check, or None if it has."""

    def records(self, check: Check, recording: Recording, names: Sequence[str]) -> dict[str, Any]:
        """Each subject's record, or the exception that kept it from being taken."""

    def verdicts(
        self, keys: Sequence[Key], on_progress: OnProgress | None = None
    ) -> dict[Key, list[Result]]:
        """The results of checks that look at one version."""


def comparisons(checks: Iterable[Check]) -> list[tuple[Check, Comparison]]:
    return [(check, check.comparison) for check in checks if check.comparison]
