"""Recording an enum's names, values and aliases, and comparing two such records."""

from __future__ import annotations

import enum
import fnmatch
from collections import defaultdict
from collections.abc import Hashable, Mapping
from typing import Any

from dtypegate.authoring import Change, Context, EnumSubject, Member, Recording, UsageError, show
from dtypegate_suites.enums.roles import target_of
from dtypegate_suites.enums.sentinels import likely_sentinels
from dtypegate_suites.enums.source import SourceSubject, why_unresolved

# If an enum has one of these, a last member called MAX or COUNT is a reduction, not a sentinel.
_REDUCTIONS = ("SUM", "MEAN", "AVG")

#: A number, the text of any other value, or None for a member that has no value.
Value = int | str | None


def value_of(member: Member) -> Value:
    if member.value is None and isinstance(member.obj, enum.Enum):
        value = member.obj.value
        if isinstance(value, (set, frozenset)):  # whose order can differ from run to run
            return f"{{{', '.join(sorted(map(show, value)))}}}"
        return show(value)
    return member.value


def _take(subject: EnumSubject, context: Context) -> dict[str, Any]:
    values = {member.name: value_of(member) for member in subject.members}
    unresolved = []
    if isinstance(subject, SourceSubject):
        if subject.source.problem:
            raise UsageError(f"{subject.source.name} is unresolved: {subject.source.problem}")
        for name, value in subject.source.values.items():
            if why_unresolved(value):
                unresolved.append(name)
            elif values[name] is None:
                values[name] = show(value)
    first: dict[Hashable, str] = {}
    aliases = {m.name: first.setdefault(m.identity, m.name) for m in subject.members}
    reduces = any(name.upper().endswith(_REDUCTIONS) for name in values)
    record = {
        "values": values,
        "unresolved": unresolved,
        "aliases": {alias: name for alias, name in aliases.items() if alias != name},
        "sentinels": sorted(
            {name for name, certain in likely_sentinels(values).items() if certain or not reduces}
            | {name for name in subject.spec.sentinels if name in values}
        ),
        "unstable": _unstable(subject),
    }
    return {key: part for key, part in record.items() if part}


def _unstable(subject: EnumSubject) -> list[str]:
    """The members that the config lists in `unstable_values`."""
    _, title = target_of(subject)
    return [
        member.name
        for member in subject.members
        if any(
            fnmatch.fnmatchcase(name, pattern)
            for pattern in subject.spec.unstable_values
            for name in (member.name, title, f"{title}.{member.name}")
        )
    ]


MEMBERS = Recording("members", _take)


class MemberTable:
    """One version's `members` record."""

    def __init__(self, records: Mapping[str, Any]) -> None:
        record = records[MEMBERS.name]
        self.values: Mapping[str, Value] = record["values"]
        self.sentinels = set(record.get("sentinels", ()))
        self.unstable = set(record.get("unstable", ()))
        #: The members whose value could not be worked out from the source.
        self.unresolved = set(record.get("unresolved", ()))
        self._aliases = record.get("aliases", {})
        self._by_main_name: dict[str, list[str]] = defaultdict(list)
        self._by_value: dict[Value, list[str]] = defaultdict(list)
        for name, value in self.values.items():
            self._by_main_name[self._aliases.get(name, name)].append(name)
            self._by_value[value].append(name)

    def names_like(self, name: str) -> list[str]:
        """All the names of that member, itself included."""
        return self._by_main_name[self._aliases.get(name, name)]

    def names_with(self, value: Value) -> list[str]:
        return [] if value is None else self._by_value.get(value, [])


def tables_of(change: Change) -> tuple[MemberTable, MemberTable]:
    return MemberTable(change.old), MemberTable(change.new)


def new_name(name: str, old: MemberTable, new: MemberTable) -> str | None:
    """The name that a member was renamed to: one that only NEW has, with the same value."""
    if name in old.unstable:  # its value cannot identify it
        return None
    is_sentinel = name in old.sentinels
    added = (each for each in new.names_with(old.values[name]) if each not in old.values)
    return next((each for each in added if (each in new.sentinels) == is_sentinel), None)


def is_only_sentinel(name: str, old: MemberTable, new: MemberTable) -> bool:
    """Whether the name only marks the enum's end, in each version that has it."""
    return all(name in each.sentinels for each in (old, new) if name in each.values)


def is_unstable(name: str, old: MemberTable, new: MemberTable) -> bool:
    """Whether either version marks it unstable. A snapshot may predate the setting."""
    return name in old.unstable or name in new.unstable
