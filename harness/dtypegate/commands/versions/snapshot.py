"""The whole of `dtypegate snapshot`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from dtypegate.authoring import Check, WorkerDied
from dtypegate.causes import portable
from dtypegate.commands.versions.live import LiveSide
from dtypegate.commands.versions.side import FAULTS, comparisons
from dtypegate.commands.versions.snapshot_file import Snapshot, StoredFinding, StoredSubject
from dtypegate.config.settings import Settings
from dtypegate.engine.plan import Key, Plan, choose_checks, make_plan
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
    checks = choose_checks(settings, named, comparing=True)
    with LiveSide(current(settings)) as side:
        for label, problem in (side.load_failures | side.partial_loads).items():
            raise UsageError(f"{label} does not load, so nothing is written: {problem}")
        plan = make_plan(checks, side.subjects.values(), side.obstacle)
        records = _records(side, checks, plan)
        keys = [(name, c.id) for c in checks if c.run for name in plan.names_for(c)]
        verdicts = side.verdicts(keys, on_progress)
    if not records and not verdicts:
        raise UsageError("the chosen suites record nothing of these subjects. Leave out --suite.")
    by_subject: dict[str, dict[str, list[Result]]] = defaultdict(dict)
    for key, results in verdicts.items():
        by_subject[key[0]][key[1]] = _settled(key, results)
    subjects = {
        name: StoredSubject(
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


def _records(side: LiveSide, checks: Sequence[Check], plan: Plan) -> dict[str, dict[str, Any]]:
    records: dict[str, dict[str, Any]] = defaultdict(dict)
    for check, comparison in comparisons(checks):
        names = plan.names_for(check)
        for recording in comparison.recordings:
            for name, record in side.records(check, recording, names).items():
                if not isinstance(record, Exception):
                    records[name][recording.name] = record
                elif not isinstance(record, WorkerDied):  # a check reports the subject's crash
                    raise _unsettled((name, check.id), record.args[0])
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


def _faults(results: list[Result]) -> tuple[StoredFinding, ...]:
    faults = (
        StoredFinding(
            status="fail" if result.status is Status.FAIL else "warn",
            cause=portable(result.cause),
            upstream=result.upstream,
        )
        for result in results
        if result.status in FAULTS
    )
    return tuple(sorted(set(faults), key=repr))
