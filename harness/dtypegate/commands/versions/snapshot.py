"""The whole of `dtypegate snapshot`."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from dtypegate.authoring import Check
from dtypegate.causes import portable
from dtypegate.commands.versions.live import LiveSide
from dtypegate.commands.versions.side import FAULTS, Mishap, applies, chosen_checks, comparisons
from dtypegate.commands.versions.snapshot_file import Fault, Snapshot, Stored
from dtypegate.config.settings import Settings
from dtypegate.engine.plan import Key
from dtypegate.engine.run import require_subjects
from dtypegate.engine.runner import OnProgress
from dtypegate.environments import current
from dtypegate.model.errors import UsageError
from dtypegate.model.results import Result, Status


def take_snapshot(
    settings: Settings, named: Sequence[str] = (), on_progress: OnProgress | None = None
) -> Snapshot:
    """Raises `UsageError` rather than leave out something that should have been recorded."""
    require_subjects(settings)
    checks = chosen_checks(settings, named)
    with contextlib.closing(LiveSide(current(settings))) as side:
        side.load()
        problems = {label: each.message for label, each in side.absences.items()} | side.defects
        for label, problem in problems.items():
            raise UsageError(f"{label} does not load, so nothing is written: {problem}")
        records = _records(side, checks)
        keys = [(name, c.id) for c in checks if c.run for name in _subjects_for(side, c)]
        verdicts = side.verdicts(keys, on_progress)
    if not records and not verdicts:
        raise UsageError("the chosen suites record nothing of these subjects. Leave out --suite.")
    by_subject: dict[str, dict[str, list[Result]]] = defaultdict(dict)
    for key, results in verdicts.items():
        by_subject[key[0]][key[1]] = _settled(key, results)
    subjects = {
        name: Stored(
            kind=subject.kind,
            declared=subject.spec.label,
            package=subject.package if subject.version else None,
            records=records.get(name, {}),
            passed=tuple(id for id, found in by_subject[name].items() if _is_pass(found)),
            faults={id: f for id, found in by_subject[name].items() if (f := _faults(found))},
        )
        for name, subject in side.subjects.items()
    }
    return Snapshot(
        python=side.description["python"],
        packages=side.description["packages"],
        declared=settings.subjects,
        subjects=subjects,
    )


def _subjects_for(side: LiveSide, check: Check) -> list[str]:
    return [
        name
        for name, subject in side.subjects.items()
        if applies(check, subject) and not side.obstacle(name, check)
    ]


def _records(side: LiveSide, checks: Sequence[Check]) -> dict[str, dict[str, Any]]:
    records: dict[str, dict[str, Any]] = defaultdict(dict)
    for check, comparison in comparisons(checks):
        names = _subjects_for(side, check)
        for recording in comparison.recordings:
            for name, record in side.records(check, recording, names).items():
                if not isinstance(record, Mishap):
                    records[name][recording.name] = record
                elif not record.crashed:  # a crash is the subject's fault, and a check reports it
                    raise _unsettled((name, check.id), record.message)
    return dict(sorted(records.items()))


def _settled(key: Key, results: list[Result]) -> list[Result]:
    for result in results:
        if result.status is Status.ERROR:
            raise _unsettled(key, result.message)
    return results


def _unsettled(key: Key, reason: str) -> UsageError:
    return UsageError(
        f"{key[1]} cannot run on {key[0]}, so nothing is written: {reason} "
        "(--suite chooses what is recorded)"
    )


def _is_pass(results: list[Result]) -> bool:
    return not _faults(results) and any(result.status is Status.PASS for result in results)


def _faults(results: list[Result]) -> tuple[Fault, ...]:
    faults = (
        Fault(
            status="fail" if result.status is Status.FAIL else "warn",
            cause=portable(result.cause),
            upstream=result.upstream,
        )
        for result in results
        if result.status in FAULTS
    )
    return tuple(sorted(set(faults), key=repr))
