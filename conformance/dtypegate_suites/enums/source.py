"""An enum that was read from its source file, and not imported."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Mapping
from typing import Any

from dtypegate.authoring import (
    Borrowed,
    EnumSubject,
    Member,
    SourceEnum,
    SubjectSpec,
    Unresolved,
    pair_names,
)

#: The name of its `SubjectKind`.
SOURCE = "source-enum"


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class SourceSubject(EnumSubject):
    """There is no live object: each member's `obj` is its name."""

    source: SourceEnum
    #: How the values that it takes from a native enum were found.
    note: str | None = None

    @classmethod
    def of(cls, enum: SourceEnum, name: str, spec: SubjectSpec, **fields: Any) -> SourceSubject:
        members = tuple(
            Member(
                name=each,
                obj=each,
                expr=repr(each),
                value=value if isinstance(value, int) else None,
                identity=each if isinstance(value, Unresolved) else repr(value),
            )
            for each, value in enum.values.items()
        )
        fields |= {"obj": enum, "expr": enum.name, "prelude": (), "family": "constants"}
        return cls(name=name, spec=spec, members=members, source=enum, **fields)


def why_unresolved(value: Any) -> str | None:
    if isinstance(value, Borrowed):
        return f"it is {value.holder}.{value.name}, which no mirror or header gives a value"
    return str(value).rstrip(".") if isinstance(value, Unresolved) else None


def native_holder(enum: SourceEnum) -> str | None:
    """The native enum from which most of its values are taken."""
    holders = Counter(each.holder for each in enum.values.values() if isinstance(each, Borrowed))
    return holders.most_common(1)[0][0] if holders else None


def with_native_values(
    enum: SourceEnum, native: Mapping[str, Any], spec: SubjectSpec
) -> SourceEnum:
    """Each `A = int(native.Kind.B)` gets the value that `native` has for B."""
    holder = native_holder(enum)
    taken = {
        name: each.name
        for name, each in enum.values.items()
        if isinstance(each, Borrowed) and each.holder == holder
    }
    pairs = pair_names(list(dict.fromkeys(taken.values())), list(native), spec) if taken else {}
    pairs |= {name: name for name in taken.values() if name in native}
    found = {name: native[pairs[theirs]] for name, theirs in taken.items() if theirs in pairs}
    return dataclasses.replace(enum, values={**enum.values, **found})
