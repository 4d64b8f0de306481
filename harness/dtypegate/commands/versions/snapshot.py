"""`dtypegate snapshot`: record the subjects, for `diff` to compare with later."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from dtypegate.authoring import Check, WorkerDied
from dtypegate.causes import portable
from dtypegate.commands.versions.live import LiveSide
from dtypegate.commands.versions.snapshot_file import Snapshot, StoredFinding, StoredSubject
from dtypegate.config.settings import Settings
from dtypegate.engine.plan import Plan, choose_checks, make_plan
from dtypegate.engine.run import require_subjects
from dtypegate.engine.runner import OnProgress
from dtypegate.environments import current
from dtypegate.model.errors import UsageError
from dtypegate.model.results import FAULTS, Result, Status, merge_by_cause


def take_snapshot(
    settings: Settings, named: Sequence[str] = (), on_progress: OnProgress | None = None
) -> Snapshot:
    """Record every subject. Raises `UsageError` rather than return an incomplete snapshot."""
    require_subjects(settings)
    checks = choose_checks(settings, named, comparing=True)
    with LiveSide(current(settings)) as side:
        for label, problem in (side.load_failures | side.partial_loads).items():
            raise UsageError(f"{label} does not load, so nothing is written: {problem}")
        plan = make_plan(checks, side.subjects.values(), side.obstacle)
        records = _records(side, checks, plan)
        side.run([pair for pair in plan.pairs if pair.check.run], on_progress)
    if not records and not side.found:
        raise UsageError("the chosen suites record nothing of these subjects. Leave out --suite.")
    return Snapshot(
        python=side.description["python"],
        packages=side.description["packages"],
        declared=settings.subjects,
        subjects={name: _stored(side, name, checks, records[name]) for name in side.subjects},
    )


def _records(side: LiveSide, checks: Sequence[Check], plan: Plan) -> dict[str, dict[str, Any]]:
    records: dict[str, dict[str, Any]] = defaultdict(dict)
    for check in checks:
        for recording in check.comparison.recordings if check.comparison else ():
            for name, record in side.records(check, recording, plan.names_for(check)).items():
                if not isinstance(record, Exception):
                    records[name][recording.name] = record
                elif not isinstance(record, WorkerDied):  # a check reports the subject's crash
                    raise _cannot_run(check, name, record.args[0])
    return records


def _stored(
    side: LiveSide, name: str, checks: Sequence[Check], records: dict[str, Any]
) -> StoredSubject:
    passed, faults, faulty = [], {}, {}
    for check in checks:
        results = side.found.get((name, check.id), [])
        if error := next((each for each in results if each.status is Status.ERROR), None):
            raise _cannot_run(check, name, error.message)
        if found := {_finding(each) for each in results if each.status in FAULTS}:
            faults[check.id] = tuple(sorted(found, key=repr))
        elif any(each.status is Status.PASS for each in results):
            passed.append(check.id)
        if named := _members_by_cause(results):
            faulty[check.id] = named
    subject = side.subjects[name]
    return StoredSubject(
        kind=subject.kind,
        declared=subject.spec.label,
        package=subject.package if subject.version else None,
        records=records,
        passed=tuple(passed),
        faults=faults,
        faulty=faulty,
        members=tuple(subject.member_names) if faulty else (),
        other_names=tuple(subject.other_names),
    )


def _members_by_cause(results: Sequence[Result]) -> dict[str, tuple[str, ...]]:
    faults = (each for each in merge_by_cause(results) if each.status in FAULTS)
    named = {portable(each.cause): each.members for each in faults if each.cause and each.members}
    return dict(sorted(named.items()))


def _finding(fault: Result) -> StoredFinding:
    return StoredFinding(
        status="fail" if fault.status is Status.FAIL else "warn",
        cause=portable(fault.cause),
        upstream=fault.upstream,
    )


def _cannot_run(check: Check, name: str, reason: str) -> UsageError:
    return UsageError(
        f"{check.id} cannot run on {name}, so nothing is written: {reason} "
        "(--suite chooses what is recorded)"
    )
