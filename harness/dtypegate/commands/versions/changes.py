"""Running the checks that have a `Comparison`: compare, replay and presence."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from dtypegate.authoring import Change, Check, Finding, Saved, Status, WorkerDied
from dtypegate.commands.versions.live import LiveSide
from dtypegate.commands.versions.stored import Side
from dtypegate.model.results import Result
from dtypegate.model.wording import describe
from dtypegate.registry import registry

#: By subject: its records by name, or the exception that prevented recording.
Taken = dict[str, dict[str, Any] | Exception]


def take(side: Side, check: Check, names: Sequence[str]) -> Taken:
    assert check.comparison
    recordings = check.comparison.recordings
    by_recording = {each.name: side.records(check, each, names) for each in recordings}
    taken: Taken = {}
    for name in names:
        records = {key: found[name] for key, found in by_recording.items()}
        taken[name] = next((r for r in records.values() if isinstance(r, Exception)), records)
    return taken


def compared(old: Side, new: Side, check: Check, names: Sequence[str]) -> Iterator[Result]:
    assert check.comparison and check.comparison.compare
    before, after = (take(side, check, names) for side in (old, new))
    for name in names:
        if isinstance(error := before[name], Exception):
            findings = [_unrecorded(error, "OLD")]
        elif isinstance(error := after[name], Exception):
            findings = [_failure(error, "reading it in NEW", "record", Status.FAIL)]
        else:
            findings = _findings_or_error(
                check.comparison.compare, Change(name, before[name], after[name])
            )
        yield from _or_pass(check, name, [each.to_result(check, name) for each in findings])


def replayed(old: Side, new: Side, check: Check, names: Sequence[str]) -> Iterator[Result]:
    backwards = check.comparison and check.comparison.backwards
    writer, reader = (new, old) if backwards else (old, new)
    writer_name, reader_name = ("NEW", "OLD") if backwards else ("OLD", "NEW")
    if not isinstance(reader, LiveSide):
        skip = Finding(Status.SKIP, f"{reader_name} is a snapshot, which can load nothing")
        yield from (skip.to_result(check, name) for name in names)
        return
    taken = take(writer, check, names)
    saved = {
        name: Saved(records, trusted=isinstance(writer, LiveSide))
        for name, records in taken.items()
        if not isinstance(records, Exception)
    }
    answers = reader.replay(check, saved)
    for name, records in taken.items():
        if isinstance(records, Exception):
            yield _unrecorded(records, writer_name).to_result(check, name)
        elif isinstance(answer := answers[name], Exception):
            doing = f"loading {writer_name}'s files in {reader_name}"
            failure = _failure(answer, doing, f"load:{reader_name}", Status(check.severity))
            yield failure.to_result(check, name)
        else:
            yield from _or_pass(check, name, list(map(Result.from_json, answer)))


def presence(old: Side, new: Side, check: Check, problems: Mapping[str, str]) -> Iterator[Result]:
    """Run a presence check on every subject of either side.

    `problems` has the load error of each subject that failed to load in NEW.
    """
    assert check.comparison and check.comparison.presence
    names = list(dict.fromkeys([*old.subjects, *new.subjects]))
    before, after = (_of_unmatched(a, b, check) for a, b in ((old, new), (new, old)))
    changes = [Change(n, before.get(n), after.get(n), problems.get(n, "")) for n in names]
    unmatched = [change for change in changes if change.old is None or change.new is None]
    for change in changes:
        findings = _findings_or_error(check.comparison.presence, change, unmatched)
        results = [each.to_result(check, change.subject) for each in findings]
        yield from _or_pass(check, change.subject, results)


def _of_unmatched(side: Side, other: Side, check: Check) -> dict[str, Any]:
    """By subject, the records of the enums that only this side has, and `{}` for all others."""
    names = [
        name
        for name, subject in side.subjects.items()
        if name not in other.subjects
        and registry().kinds[subject.kind].has_members
        and not side.obstacle(subject, check)
    ]
    taken = take(side, check, names)
    found = {name: each for name, each in taken.items() if not isinstance(each, Exception)}
    return {name: found.get(name, {}) for name in side.subjects}


def _findings_or_error(
    function: Callable[..., Iterable[Finding]], *arguments: object
) -> list[Finding]:
    try:
        return list(function(*arguments))
    except Exception as error:
        message = f"a record is not as expected ({describe(error)}). Is a snapshot damaged?"
        return [Finding(Status.ERROR, message)]


def _unrecorded(error: Exception, side: str) -> Finding:
    return _failure(error, f"not compared, because recording it in {side}", "record", Status.SKIP)


def _failure(error: Exception, doing: str, step: str, if_crashed: Status) -> Finding:
    if isinstance(error, WorkerDied):
        return Finding(if_crashed, f"{doing} {error}", cause=error.cause_for(step))
    return Finding(Status.ERROR, f"{doing} could not finish: {error.args[0]}")


def _or_pass(check: Check, name: str, results: list[Result]) -> list[Result]:
    return results or [Finding(Status.PASS, "").to_result(check, name)]
