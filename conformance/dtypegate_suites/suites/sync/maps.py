"""Declared maps between members and something else, such as torch dtypes or sizes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from dtypegate.authoring import (
    Context,
    EnumSubject,
    FileTarget,
    Finding,
    Member,
    Status,
    SubjectInfo,
    UsageError,
    check,
    show,
)
from dtypegate_suites.enums.source import SOURCE
from dtypegate_suites.suites.sync.switches import uncovered
from dtypegate_suites.suites.sync.tables import (
    CRASHED,
    Index,
    NoEntry,
    Table,
    expected_members,
    no_entries,
    table_named,
)


def _without_maps(subject: SubjectInfo) -> str | None:
    return None if subject.spec.maps else "it declares no `maps`"


@check(
    "sync.map_complete",
    why="A member that is added to the enum but not to its map, function or `switch` raises as "
    "soon as someone uses it.",
    remedy="Add the entry. List members that have no counterpart in `unmapped`.",
    skip_reason=_without_maps,
    also_for=(SOURCE,),
)
def complete(subject: EnumSubject, context: Context) -> Iterator[Finding]:
    """Each declared map has an entry for every member."""
    expected = expected_members(subject)
    tables, errors = _tables(subject, context)
    yield from errors
    for table in tables:
        yield from _missing(table, expected)
    for text in subject.spec.maps:
        if target := _switch(text, subject):
            yield from uncovered(subject, target, expected)


@check(
    "sync.map_invertible",
    why="If the reverse map disagrees, or two members map to one value, converting a dtype and "
    "converting it back gives a different dtype.",
    remedy="Give each member a value of its own, and derive one map from the other.",
    skip_reason=_without_maps,
)
def invertible(subject: EnumSubject, context: Context) -> Iterator[Finding]:
    """A declared reverse map undoes the forward map, and a `one_to_one` map has no duplicates."""
    tables, errors = _tables(subject, context)
    yield from errors
    if unread := set(subject.spec.one_to_one) - {each.name for each in tables if not each.is_read}:
        yield Finding(
            Status.ERROR, f"`one_to_one` cannot check a map that is read from a file: {min(unread)}"
        )
    tables = [table for table in tables if not table.is_read]
    forward = [table for table in tables if not table.is_backward]
    backward = [table for table in tables if table.is_backward]
    inverses = [(a, b) for a in forward for b in backward if _undoes(subject, b, a)]
    paired = {table for pair in inverses for table in pair}
    asked = {table for table in tables if table.name in subject.spec.one_to_one}
    if not paired | asked:
        yield Finding(Status.SKIP, "no map has a declared map back, or is listed in `one_to_one`")
    for table in forward:
        if table in paired | asked:
            yield from _shared_values(subject, table)
    for there, back in inverses:
        yield from _round_trips(subject, there, back)
    for table in backward:
        if table in asked:
            yield from _shared_members(subject, table)


def _switch(text: str, subject: EnumSubject) -> FileTarget | None:
    target = FileTarget.of(text, subject.spec)
    return target if target and target.language != "Python" else None


def _tables(subject: EnumSubject, context: Context) -> tuple[list[Table], list[Finding]]:
    tables, errors = [], []
    for at, text in enumerate(subject.spec.maps):
        try:
            if not _switch(text, subject):
                tables.append(table_named(subject, text, context, f"table_{at}"))
        except UsageError as error:
            errors.append(Finding(Status.ERROR, f"`maps`: {error}"))
    for table in (each for each in tables if each.is_function and len(tables) > 1):
        if not _entries(subject, table):  # It takes no member, so it may be a reverse map.
            others = (each for each in tables if each is not table and not each.is_backward)
            table.is_backward = any(_undoes(subject, table, each) for each in others)
    return tables, errors


def _entries(subject: EnumSubject, table: Table) -> list[tuple[Member, Any]]:
    found = ((member, table.entry(member)) for member in subject.distinct)
    return [(member, value) for member, value in found if _is_value(value)]


def _is_value(entry: Any) -> bool:
    return entry is not CRASHED and not isinstance(entry, NoEntry)


def _missing(table: Table, expected: list[Member]) -> Iterator[Finding]:
    if table.is_backward and table.is_function:
        return  # Its keys cannot be listed. The round trip tries the forward map's values.
    if table.is_backward:
        reached = Index(value for _, value in table.items())
        gaps = {member: NoEntry() for member in expected if member.obj not in reached}
    else:
        entries = ((member, table.entry(member)) for member in expected)
        gaps = {member: entry for member, entry in entries if isinstance(entry, NoEntry)}
    if gaps:
        yield no_entries(table, gaps)


def _undoes(subject: EnumSubject, back: Table, there: Table) -> bool:
    """Whether two maps are about the same things: torch dtypes, say, and not NumPy's."""
    entries = _entries(subject, there)
    found = [back.look_up(value, there.of(member)) for member, value in entries]
    size = len(entries) if back.is_function else min(len(entries), len(list(back.items())))
    return 2 * sum(map(back.is_member, found)) >= size > 0


def _shared_values(subject: EnumSubject, table: Table) -> Iterator[Finding]:
    seen = Index()
    for member, value in _entries(subject, table):
        if (first := seen.first(value, member)) is not member:
            yield Finding(
                Status.FAIL,
                f"{table.name} maps both {first.name} and {member.name} to {show(value)}",
                members=[first.name, member.name],
                repro=table.program(f"assert {table.of(first)} != {table.of(member)}"),
                cause=f"not-one-to-one:{table.name}",
                place=table.place(member),
            )


def _shared_members(subject: EnumSubject, table: Table) -> Iterator[Finding]:
    seen, names = Index(), Index()
    for member in subject.distinct:
        names.first(member.obj, member)
    for key, value in table.items():
        first, member = seen.first(value, key), names.first(value, None)
        if first is not key and member is not None:
            body = f"assert list({table.reference.expr}.values()).count({member.expr}) < 2"
            yield Finding(
                Status.FAIL,
                f"{table.name} maps both {show(first)} and {show(key)} to {member.name}",
                members=[member.name],
                repro=table.program(body),
                cause=f"not-one-to-one:{table.name}",
                place=table.place(),
            )


def _round_trips(subject: EnumSubject, there: Table, back: Table) -> Iterator[Finding]:
    for member, value in _entries(subject, there):
        home = back.look_up(value, there.of(member), [member.name])
        if home is CRASHED or (_is_value(home) and home == member.obj):
            continue
        outcome = f"maps that to {show(home)}" if _is_value(home) else "has no entry for that"
        yield Finding(
            Status.FAIL,
            f"{there.name} maps {member.name} to {show(value)}, but {back.name} {outcome}",
            members=[member.name],
            repro=there.program(f"assert {back.at(there.of(member))} == {member.expr}", back),
            cause=f"not-inverse:{there.name}, {back.name}",
            place=back.place(),
        )
