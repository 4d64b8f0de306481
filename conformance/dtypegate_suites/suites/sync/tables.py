"""A declared map or a fact's table: a dict, a list, a function, or a dict in a source file."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from dtypegate.authoring import (
    Context,
    EnumSubject,
    FileTarget,
    Finding,
    Member,
    Reference,
    Status,
    UsageError,
    describe,
    listing,
    place_of,
    resolve,
    table_in_file,
    unknown,
)
from dtypegate_suites.enums.sentinels import likely_sentinels
from dtypegate_suites.enums.source import SourceSubject, why_unresolved
from dtypegate_suites.suites.sync.definitions import while_unchanged

#: Stands for an entry whose function call killed the process. The crash is reported separately.
CRASHED = object()


@dataclasses.dataclass(frozen=True)
class NoEntry:
    #: What a function did instead.
    outcome: str = ""


def expected_members(subject: EnumSubject) -> list[Member]:
    """The members that need an entry: all but aliases, sentinels and `unmapped` ones."""
    by_name = {member.name: member for member in subject.members}
    for name in subject.spec.unmapped:
        if name not in by_name:
            raise UsageError(f"`unmapped`: {unknown('member', name, by_name)}")
    ends = likely_sentinels({member.name: member.value for member in subject.members})
    listed = (*subject.spec.unmapped, *subject.spec.sentinels, *filter(ends.get, ends))
    excused = {by_name[name].identity for name in listed if name in by_name}
    return [member for member in subject.distinct if member.identity not in excused]


class Index:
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
        return any(seen == obj for seen, _ in self._others) or _is_in(obj, self._hashable)


def _is_in(obj: Any, container: Any) -> bool:
    try:
        return obj in container
    except TypeError:  # What cannot be hashed is in no dict.
        return False


class Table:
    """An imported mapping, sequence or function."""

    is_read = False

    def __init__(self, subject: EnumSubject, reference: Reference, context: Context) -> None:
        self.name, self.reference = reference.name, reference
        self._subject, self._context, self._obj = subject, context, reference.obj
        self.is_function = callable(self._obj) and not isinstance(self._obj, Mapping)
        if isinstance(self._obj, Sequence) and not isinstance(self._obj, (str, bytes)):
            self._obj = {at: each for at, each in enumerate(self._obj) if each is not None}
        elif not (self.is_function or isinstance(self._obj, Mapping)):
            raise UsageError(f"{self.name} is neither a dict, a list nor a function.")
        self._own_types = {type(member.obj) for member in subject.members}
        self._entries: dict[str, Any] = {}
        keys, values = ((), ()) if self.is_function else (self._obj, self._obj.values())
        has_members = any(map(self.is_member, keys))
        #: Whether its values are members. For a function, `maps._tables` works this out.
        self.is_backward = not has_members and any(map(self.is_member, values))
        self._is_by_name = not has_members and any(
            _is_in(member.name, keys) for member in subject.members
        )
        self._is_by_value = not has_members and {*map(type, keys)} == {int}

    def is_member(self, obj: Any) -> bool:
        return type(obj) in self._own_types

    def items(self) -> Iterable[tuple[Any, Any]]:
        return () if self.is_function else self._obj.items()

    def key(self, member: Member) -> tuple[Any, str]:
        """The member's key in this table, and source text for that key."""
        if self._is_by_name:
            return member.name, repr(member.name)
        if self._is_by_value and member.value is not None:
            return member.value, repr(member.value)
        return member.obj, member.expr

    def entry(self, member: Member) -> Any:
        """Its value, a `NoEntry` or `CRASHED`."""
        if member.name not in self._entries:
            self._entries[member.name] = self.look_up(*self.key(member), [member.name])
        return self._entries[member.name]

    def look_up(self, key: Any, source: str, members: Sequence[str] = ()) -> Any:
        if not self.is_function:
            return self._obj[key] if _is_in(key, self._obj) else NoEntry()
        doing, repro = f"{self.name}({source})", self.program(self.at(source))
        if not self._context.attempt(doing, repro, members=members, cause=f"call:{self.name}"):
            return CRASHED
        try:
            result = self._obj(key)
        except Exception as error:
            return NoEntry(f"raises {describe(error)}")
        return NoEntry("returns None") if result is None else result

    def at(self, key: str) -> str:
        """Source for the entry under the source `key`."""
        return self.reference.expr + (f"({key})" if self.is_function else f"[{key}]")

    def of(self, member: Member) -> str:
        return self.at(self.key(member)[1])

    def has(self, member: Member) -> str:
        if isinstance(self.reference.obj, Mapping):
            view = ".values()" if self.is_backward else ""
            key = member.expr if self.is_backward else self.key(member)[1]
            return f"{key} in {self.reference.expr}{view}"
        if self.is_backward:
            return f"{member.expr} in {self.reference.expr}"
        return f"{self.of(member)} is not None"

    def place(self, member: Member | None = None) -> tuple[str, int] | None:
        return place_of(self.reference, member.name if member else "")

    def program(self, body: str, *others: Table, imports: str = "") -> str:
        uses = [each.reference for each in (self, *others)]
        return self._subject.program(body, imports=imports, uses=uses)


class _ReadTable(Table):
    """A dict in a Python file, by the members' names."""

    is_read = True

    def __init__(self, subject: EnumSubject, target: FileTarget, context: Context) -> None:
        is_read = isinstance(subject, SourceSubject)
        enum_name = subject.obj.name if is_read else getattr(subject.obj, "__name__", "")
        self._source = source = table_in_file(target, enum_name)
        names = {member.name: member.identity for member in subject.members}
        # An entry under an alias is the member's.
        by_identity = {names[name]: each for name, each in source.entries.items() if name in names}
        entries = {name: by_identity[each] for name, each in names.items() if each in by_identity}
        written = {name: _written(each) for name, each in entries.items()}
        prelude = (while_unchanged(source.file), f"table = {written!r}")
        name = f"{Path(target.file).stem}:{target.name}"
        super().__init__(
            subject, Reference(name=name, obj=entries, expr="table", prelude=prelude), context
        )
        self.is_backward, self._is_by_name = False, True

    def place(self, member: Member | None = None) -> tuple[str, int] | None:
        source = self._source
        return source.file, source.lines.get(member.name if member else "", source.line)


def _written(value: Any) -> Any:
    if isinstance(value, (tuple, list)):
        return tuple(map(_written, value))
    return value if isinstance(value, (int, float, str)) and not why_unresolved(value) else "..."


def table_named(subject: EnumSubject, text: str, context: Context, alias: str = "table") -> Table:
    if target := FileTarget.of(text, subject.spec):
        return _ReadTable(subject, target, context)
    if isinstance(subject, SourceSubject):
        raise UsageError(
            f"{text} would be imported, while {subject.name} is only read. Name both as files, "
            "or both as modules."
        )
    return Table(subject, resolve(text, alias), context)


def no_entries(table: Table, gaps: Mapping[Member, NoEntry]) -> Finding:
    names = [member.name for member in gaps]
    first = next(iter(gaps.values())).outcome
    return Finding(
        Status.FAIL,
        f"{table.name} has no entry for {listing(names)}",
        members=names,
        cause=f"no-entry:{table.name}:{', '.join(names)}",
        sides={f"for {names[0]}": f"it {first}"} if first else {},
        repro=table.program("\n".join(f"assert {table.has(each)}" for each in [*gaps][:8])),
        place=table.place(),
    )
