"""Comparing two loaded sides: match their subjects, then run each kind of check."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator, Sequence

from dtypegate.authoring import Check, Finding, SubjectInfo
from dtypegate.commands.versions import changes
from dtypegate.commands.versions.live import LiveSide
from dtypegate.commands.versions.regressions import regressions
from dtypegate.commands.versions.stored import Side
from dtypegate.engine.interrupts import Interrupted, unfinished
from dtypegate.engine.plan import cannot_run, make_plan
from dtypegate.engine.runner import OnProgress
from dtypegate.model.results import FAULTS, Report, Result, Status, all_skipped
from dtypegate.registry import LOAD, registry


def compare_sides(
    old: Side, new: Side, checks: Sequence[Check], on_progress: OnProgress | None = None
) -> list[Result]:
    """The results before waivers. Removed types and saved files come first, as the most serious."""
    _match(old, new)
    results = list(_load_errors(old, new))
    if not old.subjects and results:
        return results
    common = [new.subjects[name] for name in old.subjects if name in new.subjects]
    planned = [check for check in checks if not (check.comparison and check.comparison.presence)]
    plan = make_plan(planned, common, functools.partial(_obstacle, old, new))
    steps = [(changes.replayed, c) for c in checks if c.comparison and c.comparison.replay]
    steps += [(changes.compared, c) for c in checks if c.comparison and c.comparison.compare]
    keys = [(name, c.id) for c in checks if c.run for name in plan.names_for(c)]
    try:
        results[:0] = [*_presence(old, new, checks), *_lost_names(old, new)]
        for done, (carry_out, check) in enumerate(steps):
            if on_progress:
                on_progress(done, len(steps), check.id)
            results += carry_out(old, new, check, plan.names_for(check))
        results += regressions(old, new, keys, on_progress)
    except KeyboardInterrupt:
        judged = {(result.subject, result.check) for result in results}
        results += unfinished(pair.key for pair in plan.pairs if pair.key not in judged)
        raise Interrupted(Report("diff", [*results, *plan.unrun], {})) from None
    return [
        *(_with_location(each, new) for each in results),
        *plan.unrun,
        *(new.left_out if isinstance(new, LiveSide) else ()),
    ]


def _with_location(result: Result, new: Side) -> Result:
    """Point a fault that has no location at the subject's definition in NEW."""
    subject = new.subjects.get(result.subject)
    if result.file or result.status not in FAULTS or not (subject and subject.place):
        return result
    return dataclasses.replace(result, file=subject.place[0], line=subject.place[1])


def _match(old: Side, new: Side) -> None:
    """Let each side look by name for the subjects that only the other side discovered."""
    for side, other in ((new, old), (old, new)):
        for name, subject in list(other.subjects.items()):
            error = side.load_failures.get(subject.spec.label)
            if name not in side.subjects and (not error or error.missing == "name"):
                side.look_for(subject)


def _load_errors(old: Side, new: Side) -> Iterator[Result]:
    """Results for load failures, except those that only mean a subject was added or removed."""
    # Only NEW must load in full: the settings describe it, and OLD may predate the mirror.
    for label, error in new.partial_loads.items():
        yield Finding(Status.ERROR, f"in NEW ({new.label}), {error}").to_result(LOAD, label)
    for label, error in old.load_failures.items():
        later = new.load_failures.get(label)
        if later and (error.missing, later.missing) == ("name", "module") and ":" not in label:
            yield from _removed(label, f"the module {label} was removed", f"module-removed:{label}")
        elif later:
            same = str(new.load_failures[label]) == str(error)
            message = f"it loads on neither side: {error}"
            sides = {} if same else {"new": str(new.load_failures[label])}
            yield Finding(Status.ERROR, message, sides=sides).to_result(LOAD, label)
        elif error.missing is None or (error.missing == "module" and not old.subjects):
            message = f"it does not load in OLD ({old.label}): {error}"
            yield Finding(Status.ERROR, message).to_result(LOAD, label)


def _presence(old: Side, new: Side, checks: Sequence[Check]) -> Iterator[Result]:
    """Report removed subjects, even if the suite with the presence check was not selected."""
    problems = {
        name: f"in NEW ({new.label}), {error}"
        for name, subject in old.subjects.items()
        if (error := new.load_failures.get(subject.spec.label))
    }
    for check in _presence_checks():
        for result in changes.presence(old, new, check, problems):
            own = new.subjects.get(result.subject)
            is_data = own and registry().kinds[own.kind].holds_data
            if (check in checks and not is_data) or result.status is not Status.PASS:
                yield result


def _lost_names(old: Side, new: Side) -> Iterator[Result]:
    """Report types that NEW still has, but no longer exports from one of OLD's modules."""
    known = {name for each in new.subjects.values() for name in (each.name, *each.other_names)}
    for subject in old.subjects.values():
        for name in subject.other_names if subject.name in new.subjects else ():
            if name in known or not (error := new.lacks(name)):
                continue
            module, still = name.partition(":")[0], f"{subject.name} is still there"
            if error.missing == "module":
                message = f"the module {module}, which offered this type, was removed; {still}"
                yield from _removed(name, message, f"module-removed:{module}")
            else:
                message = f"it was removed, or no longer loads: {error} ({still})"
                yield from _removed(name, message, f"name-removed:{name}")


def _removed(name: str, message: str, cause: str) -> Iterator[Result]:
    for check in _presence_checks():
        yield Finding(Status.FAIL, message, cause=cause).to_result(check, name)


def _presence_checks() -> list[Check]:
    checks = registry().checks.values()
    return [check for check in checks if check.comparison and check.comparison.presence]


def _obstacle(old: Side, new: Side, subject: SubjectInfo, check: Check) -> Finding | None:
    if (earlier := old.subjects[subject.name]).kind != subject.kind:
        return Finding(Status.SKIP, "OLD and NEW hold different kinds of subject under this name")
    is_data = registry().kinds[subject.kind].holds_data and earlier.spec == subject.spec
    are_live = isinstance(old, LiveSide) and isinstance(new, LiveSide)
    if check.comparison and is_data and are_live and old.label != new.label:
        return Finding(Status.SKIP, "both sides read the same files; give two as OLD and NEW")
    before, after = old.obstacle(earlier, check), new.obstacle(subject, check)
    if before and not after:
        return Finding(Status.SKIP, f"in OLD, {before.message}")
    if after and not before:
        return Finding(Status.SKIP, f"in NEW, {after.message}")
    return after


def unrunnable_suites(results: Sequence[Result], required: Sequence[str]) -> Iterator[Result]:
    """An error for each suite that the user named but in which every check was skipped."""
    for suite in required:
        own = [result for result in results if result.suite == suite]
        if own and all_skipped(own):
            yield cannot_run(own)
