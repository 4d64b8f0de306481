"""Running the single-version checks, and telling NEW's new faults from those that OLD has."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterator, Mapping, Sequence

from dtypegate.causes import is_cause_of, members_under
from dtypegate.commands.versions.stored import Side, StoredSide
from dtypegate.engine.plan import Key
from dtypegate.engine.runner import OnProgress
from dtypegate.model.results import FAULTS, Result, Status, all_skipped, members_but, merge_by_cause
from dtypegate.model.wording import count, listing
from dtypegate.registry import registry


def regressions(
    old: Side, new: Side, keys: Sequence[Key], on_progress: OnProgress | None
) -> Iterator[Result]:
    """Run the checks on NEW, then on OLD only where NEW has a fault."""
    try:
        after = new.verdicts(keys, on_progress)
        old_keys = _keys_for_old(after, keys)
        before = old.verdicts([key for asked in old_keys.values() for key in asked], on_progress)
    except KeyboardInterrupt:
        after, before = _finished(new, keys), _finished(old, keys)
        for key, asked in _keys_for_old(after, keys).items():
            if all(each in before for each in asked):
                yield from _compared(after[key], [before[each] for each in asked], old, new)
        raise
    for key, asked in old_keys.items():
        yield from _compared(after[key], [before[each] for each in asked], old, new)


def _keys_for_old(after: Mapping[Key, list[Result]], keys: Sequence[Key]) -> dict[Key, list[Key]]:
    """For each (subject, check) pair of NEW, the pairs to run on OLD for comparison."""
    planned, old_keys = set(keys), {}
    for (name, id), found in after.items():
        check = registry().checks[id]
        # A fault that a random search finds in NEW may appear under another check in OLD.
        checks = registry().suites[check.suite].checks if check.random else [check]
        asked = [(name, each.id) for each in checks if (name, each.id) in planned]
        old_keys[name, id] = asked if any(each.status in FAULTS for each in found) else []
    return old_keys


def _finished(side: Side, keys: Sequence[Key]) -> dict[Key, list[Result]]:
    if isinstance(side, StoredSide):
        return side.verdicts(keys)
    return {key: side.found[key] for key in keys if key in side.found}


def _compared(
    after: list[Result], answers: list[list[Result]], old: Side, new: Side
) -> list[Result]:
    """`after` holds NEW's results of one check on one subject, and `answers` those of OLD."""
    check, subject = after[0].check, after[0].subject
    before = merge_by_cause(
        each
        for results in answers
        for each in results
        if each.check == check or (each.status in FAULTS and each.cause)
    )
    has_members = any(each.members for each in before)
    spread = _spread(after, before, old.subjects[subject].member_names) if has_members else {}
    extents = {each.cause: len(each.members) for each in merge_by_cause(after)}
    results: list[Result] = []
    for result in after:
        if result.status in FAULTS:
            reach = spread.get(result.cause, ()), extents[result.cause]
            results += _judged(result, before, *reach, old, new)
        elif result.status is Status.PASS:  # only `check` shows the notes of a pass
            results.append(dataclasses.replace(result, message="", cause="", members=(), sides={}))
        else:
            results.append(result)
    # A report shows only the first of the results that share a cause, so new faults go first.
    return sorted(results, key=lambda result: bool(result.preexisting))


def _spread(
    after: Sequence[Result], before: Sequence[Result], names: Sequence[str]
) -> dict[str, set[str]]:
    """By cause, the members that existed in OLD without the fault and have it in NEW."""
    spread = {}
    for fault in merge_by_cause(each for each in after if each.status in FAULTS and each.cause):
        check = registry().checks[fault.check]
        earlier = [each for each in before if each.cause and _inherited(fault, each) is not None]
        had = {name for each in earlier for name in each.members}
        # Shared and random checks name only a sample of members, which may vary between runs.
        if check.shared or check.random or not all(each.members for each in earlier):
            continue
        has = set(fault.members).intersection(names)
        # A crash, or one example of a broken law, is a sample too, so it must grow to count.
        is_by_member = all(len(each.members) == 1 for each in after if each.cause == fault.cause)
        if len(has) > len(had) or (
            is_by_member and not fault.cause.startswith(("crash:", "hang:"))
        ):
            spread[fault.cause] = has - had
    return spread


def _judged(
    fault: Result,
    before: Sequence[Result],
    spread: Collection[str],
    extent: int,
    old: Side,
    new: Side,
) -> Iterator[Result]:
    """Mark a fault as new or preexisting. It is split in two if it is new for only some members.

    `extent` is the number of members that have it in NEW.
    """
    own = [each for each in before if each.check == fault.check]
    if unsettled := [each for each in own if each.status is Status.ERROR]:
        yield _as_warning(fault, f"OLD could not be checked: {unsettled[0].message}", None)
        return
    if all_skipped(own):
        yield _as_warning(fault, f"OLD was not checked: {own[0].message}", None)
        return
    shared = [(each, names) for each in before if (names := _inherited(fault, each)) is not None]
    if not shared:
        is_clean = not any(each.status in FAULTS for each in own)
        history = "this check passes on OLD" if is_clean else "OLD does not have this fault"
        yield _as_regression(fault, history, old, new)
        return
    fresh = members_but(
        fault, (name for _, names in shared for name in names if name not in spread)
    )
    if fresh:
        history = f"OLD has this fault, but not for {listing(fresh)}"
        yield _as_regression(dataclasses.replace(fault, members=fresh), history, old, new)
    if (rest := members_but(fault, fresh)) or not fresh:
        had = len(shared[0][0].members) if fault.cause else 0
        where = f", but in only {count(had, 'member')}" if 0 < had < extent else ""
        inherited = dataclasses.replace(fault, members=rest)
        yield _as_warning(inherited, f"OLD has this fault too{where}", True)


def _inherited(fault: Result, earlier: Result) -> tuple[str, ...] | None:
    """The fault's members that the earlier cause covers, or None if it is another fault."""
    if earlier.status not in FAULTS:
        return None
    was_milder = earlier.status is Status.WARN and fault.status is Status.FAIL
    if was_milder and not earlier.upstream:
        return None
    # Without causes only the messages could be compared, and those vary with counts and names.
    if not (fault.cause and earlier.cause):
        return fault.members
    if (names := members_under(earlier.cause, fault)) is not None:
        return names
    # Either side may be a snapshot that holds a sentence in place of an id.
    return fault.members if is_cause_of(fault.cause, earlier) else None


def _as_regression(fault: Result, history: str, old: Side, new: Side) -> Result:
    status = fault.status
    before, after = (side.description["packages"].get(fault.upstream) for side in (old, new))
    # An upstream fault is normally a warning, but not if upgrading that package introduced it.
    if before and after and before != after:
        history += f"; it comes with {fault.upstream} {before} -> {after}"
        status = Status(registry().checks[fault.check].severity)
    sides = {**fault.sides, "regression": history}
    return dataclasses.replace(fault, status=status, sides=sides, preexisting=False)


def _as_warning(fault: Result, why: str, preexisting: bool | None) -> Result:
    return dataclasses.replace(
        fault, status=Status.WARN, message=f"{fault.message} ({why})", preexisting=preexisting
    )
