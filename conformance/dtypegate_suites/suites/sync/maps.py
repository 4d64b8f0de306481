"""Declared maps between members and something else, such as torch dtypes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from dtypegate.authoring import (
    Context,
    EnumSubject,
    Finding,
    Reference,
    Status,
    SubjectInfo,
    UsageError,
    check,
    listing,
    show,
    unknown,
)
from dtypegate_suites.enums.sentinels import likely_sentinels


def _without_maps(subject: SubjectInfo) -> str | None:
    return None if subject.spec.maps else "it declares no `maps`"


@check(
    "sync.map_complete",
    why="A member that was added to the enum but not to its map raises KeyError in the first "
    "user's program.",
    remedy="Add the entry. List members that have no counterpart in `unmapped`.",
    skip_reason=_without_maps,
)
def complete(subject: EnumSubject, context: Context) -> Iterator[Finding]:
    """Each declared map has an entry for every member."""
    by_name = {member.name: member for member in subject.members}
    for name in subject.spec.unmapped:
        if name not in by_name:
            raise UsageError(f"`unmapped`: {unknown('member', name, by_name)}")
    ends = likely_sentinels({member.name: member.value for member in subject.members})
    listed = (*subject.spec.unmapped, *subject.spec.sentinels, *filter(ends.get, ends))
    excused = {by_name[name].identity for name in listed if name in by_name}
    expected = [member for member in subject.distinct if member.identity not in excused]
    forward, backward = _by_direction(subject)
    views = [(table, table.obj, table.expr) for table in forward]
    views += [(table, _Index(table.obj.values()), f"{table.expr}.values()") for table in backward]
    for table, view, source in views:
        if missing := [member for member in expected if not _is_in(member.obj, view)]:
            lines = (f"assert {member.expr} in {source}" for member in missing[:8])
            names = [member.name for member in missing]
            yield Finding(
                Status.FAIL,
                f"{table.name} has no entry for {listing(names)}",
                members=names,
                cause=f"no-entry:{table.name}:{', '.join(names)}",
                repro=subject.program("\n".join(lines), uses=[table]),
            )


@check(
    "sync.map_invertible",
    why="When two members map to one thing, or the map back disagrees, a dtype comes home from a "
    "conversion as another dtype.",
    remedy="Give each member a value of its own, and derive one map from the other.",
    skip_reason=_without_maps,
)
def invertible(subject: EnumSubject, context: Context) -> Iterator[Finding]:
    """No two members share an entry of a declared map, and a declared map back undoes it."""
    forward, backward = _by_direction(subject)
    inverses = [(there, back) for there in forward for back in backward if _undoes(back, there)]
    for table in forward:
        yield from _shared_values(subject, table)
    for there, back in inverses:
        yield from _round_trips(subject, there, back)
    for table in backward:
        # With a map there, that one says which of several keys is the member's own.
        if all(table is not back for _, back in inverses):
            yield from _shared_members(subject, table)


class _Index:
    """Remembers where each object was first seen, hashable or not."""

    def __init__(self, objects: Iterable[Any] = ()) -> None:
        self._hashable: dict[Any, Any] = {}
        self._others: list[tuple[Any, Any]] = []
        for each in objects:
            self.first(each, None)

    def first(self, obj: Any, owner: Any) -> Any:
        """The owner that first came with an equal object."""
        try:
            return self._hashable.setdefault(obj, owner)
        except TypeError:
            self._others.append((obj, owner))
            return next(first for seen, first in self._others if seen is obj or seen == obj)

    def __contains__(self, obj: Any) -> bool:
        return any(seen == obj for seen, _ in self._others) or obj in self._hashable


def _by_direction(subject: EnumSubject) -> tuple[list[Reference], list[Reference]]:
    """The maps from members, and the maps to members."""
    own = {type(member.obj) for member in subject.members}
    forward: list[Reference] = []
    backward: list[Reference] = []
    for table in subject.maps:
        if not isinstance(table.obj, Mapping):
            raise UsageError(f"`maps` names {table.name}, which is not a dict or other mapping.")
        from_members = any(type(key) in own for key in table.obj)
        to_members = any(type(value) in own for value in table.obj.values())
        (backward if to_members and not from_members else forward).append(table)
    return forward, backward


def _is_in(obj: Any, container: Any) -> bool:
    try:
        return obj in container
    except TypeError:  # What cannot be hashed is in no dict.
        return False


def _undoes(back: Reference, there: Reference) -> bool:
    """Whether two maps are about the same things: torch dtypes, say, and not NumPy's."""
    values = list(there.obj.values())
    return (
        2 * sum(_is_in(value, back.obj) for value in values) >= min(len(values), len(back.obj)) > 0
    )


def _shared_values(subject: EnumSubject, table: Reference) -> Iterator[Finding]:
    seen = _Index()
    for member in subject.distinct:
        if _is_in(member.obj, table.obj):
            value = table.obj[member.obj]
            if (first := seen.first(value, member)) is not member:
                entries = [f"{table.expr}[{each.expr}]" for each in (first, member)]
                yield Finding(
                    Status.FAIL,
                    f"{table.name} maps both {first.name} and {member.name} to {show(value)}",
                    members=[first.name, member.name],
                    repro=subject.program(f"assert {' != '.join(entries)}", uses=[table]),
                    cause=f"not-one-to-one:{table.name}",
                )


def _shared_members(subject: EnumSubject, table: Reference) -> Iterator[Finding]:
    seen = _Index()
    names = _Index()
    for member in subject.distinct:
        names.first(member.obj, member)
    for key, value in table.obj.items():
        first, member = seen.first(value, key), names.first(value, None)
        if first is not key and member is not None:
            body = f"assert list({table.expr}.values()).count({member.expr}) < 2"
            yield Finding(
                Status.FAIL,
                f"{table.name} maps both {show(first)} and {show(key)} to {member.name}",
                members=[member.name],
                repro=subject.program(body, uses=[table]),
                cause=f"not-one-to-one:{table.name}",
            )


def _round_trips(subject: EnumSubject, there: Reference, back: Reference) -> Iterator[Finding]:
    for member in subject.distinct:
        if not _is_in(member.obj, there.obj):
            continue
        value = there.obj[member.obj]
        is_known = _is_in(value, back.obj)
        if is_known and back.obj[value] == member.obj:
            continue
        outcome = f"maps that to {show(back.obj[value])}" if is_known else "has no entry for that"
        body = f"assert {back.expr}[{there.expr}[{member.expr}]] == {member.expr}"
        yield Finding(
            Status.FAIL,
            f"{there.name} maps {member.name} to {show(value)}, but {back.name} {outcome}",
            members=[member.name],
            repro=subject.program(body, uses=[there, back]),
            cause=f"not-inverse:{there.name}, {back.name}",
        )
