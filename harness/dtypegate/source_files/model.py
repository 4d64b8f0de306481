"""What reading a source file gives."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from dtypegate.headers import HeaderEnum


class Unresolved(Exception):
    """Something cannot be known without running the code. It is raised, or stored as the value."""


@dataclass(frozen=True)
class Borrowed:
    """The value of a native enum's member, as in `kByte = int(tex.DType.kByte)`."""

    holder: str
    name: str


@dataclass(frozen=True, kw_only=True)
class SourceEnum:
    name: str
    file: str
    line: int
    #: A plain value, a `Borrowed` or an `Unresolved`, in order of definition.
    values: Mapping[str, Any] = field(default_factory=dict)
    #: The file and the line of each member.
    places: Mapping[str, tuple[str, int]] = field(default_factory=dict)
    #: Why even the list of members is uncertain, if it is.
    problem: str | None = None
    #: The C++ enum that it is, or that it binds.
    native: HeaderEnum | None = None
    is_binding: bool = False

    @property
    def location(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def is_python(self) -> bool:
        return not (self.native or self.is_binding)

    @classmethod
    def of(cls, enum: HeaderEnum) -> SourceEnum:
        unknown = [Unresolved(enum.unresolved)] * len(enum.enumerators)
        return cls(
            name=enum.names[0] if enum.names else next(iter(enum.enumerators), enum.name),
            file=enum.file,
            line=enum.line,
            values=dict(zip(enum.enumerators, enum.values or unknown, strict=True)),
            places={name: (enum.file, line) for name, line in enum.member_lines.items()},
            problem=enum.unresolved,
            native=enum,
        )


@dataclass(frozen=True, kw_only=True)
class SourceTable:
    """A Python dict from an enum's members, or to them."""

    file: str
    line: int
    #: By the member's name: the value, or the key that leads to it. Some may be `Unresolved`.
    entries: Mapping[str, Any]
    #: The line of each entry, where it has one of its own.
    lines: Mapping[str, int]
