"""Running the checks that look at one version, and telling NEW's faults from inherited ones."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

from dtypegate.causes import is_cause_of
from dtypegate.commands.versions.stored import Side, StoredSide
from dtypegate.engine.plan import Key
from dtypegate.engine.runner import OnProgress
from dtypegate.model.results import FAULTS, Result, Status, all_skipped, merge_by_cause
from dtypegate.model.wording import count
from dtypegate.registry import registry


def regressions(
    old: Side, new: Side, keys: Sequence[Key], on_progress: OnProgress | None
) -> Iterator[Result]:
    """OLD is asked only about what goes wrong in NEW, since nothing else can be a loss."""
    try:
        after = new.verdicts(keys, on_progress)
        before = old.verdicts(_suspects(after), on_progress)
    except KeyboardInterrupt:
        after = new.verdicts([key for key in keys if _has_run(new, key)])
        unsettled = {key for key in _suspects(after) if not _has_run(old, key)}
        yield from regressions(old, new, [key for key in after if key not in unsettled], None)
        raise
    moved = _moved_packages(old, new)
    for key, results in after.items():
        earlier = merge_by_cause(before.get(key, ()))
        extents = {each.cause: each.members for each in merge_by_cause(results)}
        for result in results:
            if result.status in FAULTS:
                yield _judged(result, extents[result.cause], earlier, moved)
            elif result.status is Status.PASS:  # its notes are `check`'s business
                yield dataclasses.replace(result, message="", cause="", members=(), sides={})
            else:
                yield result


def _suspects(after: Mapping[Key, list[Result]]) -> list[Key]:
    return [key for key, found in after.items() if any(each.status in FAULTS for each in found)]


def _has_run(side: Side, key: Key) -> bool:
    return isinstance(side, StoredSide) or key in side.found


def _moved_packages(old: Side, new: Side) -> dict[str, str]:
    before, after = (side.description["packages"] for side in (old, new))
    return {
        name: f"{name} {before[name]} -> {version}"
        for name, version in after.items()
        if before.get(name, version) != version
    }


def _judged(
    fault: Result, extent: Sequence[str], before: Sequence[Result], moved: dict[str, str]
) -> Result:
    """`extent` holds all the members that have this fault in NEW."""
    if unsettled := [each for each in before if each.status is Status.ERROR]:
        return _as_warning(fault, f"OLD could not be checked: {unsettled[0].message}", None)
    if all_skipped(before):
        return _as_warning(fault, f"OLD was not checked: {before[0].message}", None)
    if same := next((each for each in before if _is_same(fault, each)), None):
        has_spread = same.cause and 0 < len(same.members) < len(extent)
        where = f", but in only {count(len(same.members), 'member')}" if has_spread else ""
        return _as_warning(fault, f"OLD has this fault too{where}", True)

    is_clean = not any(each.status in FAULTS for each in before)
    history = "this check passes on OLD" if is_clean else "OLD does not have this fault"
    status = fault.status
    # A control that fails too clears the subject, but not the upgrade that broke them both.
    if fault.upstream in moved:
        history += f"; it comes with {moved[fault.upstream]}"
        status = Status(registry().checks[fault.check].severity)
    sides = {**fault.sides, "regression": history}
    return dataclasses.replace(fault, status=status, sides=sides, preexisting=False)


def _is_same(fault: Result, earlier: Result) -> bool:
    if earlier.status not in FAULTS:
        return False
    was_milder = earlier.status is Status.WARN and fault.status is Status.FAIL
    if was_milder and not earlier.upstream:
        return False
    # Without a cause only the message is left, and that may hold counts and names.
    if not (fault.cause and earlier.cause):
        return True
    # Either side may be a snapshot that holds a sentence in place of an id.
    return is_cause_of(earlier.cause, fault) or is_cause_of(fault.cause, earlier)


def _as_warning(fault: Result, why: str, preexisting: bool | None) -> Result:
    return dataclasses.replace(
        fault, status=Status.WARN, message=f"{fault.message} ({why})", preexisting=preexisting
    )
