"""Symbolic values for the objects of a module that is only read. Plain data is kept as it is."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import Any, Protocol

#: `enum.auto()`, `enum.nonmember(...)`, and anything that a class body takes for a method.
AUTO, NO_MEMBER, FUNCTION = object(), object(), object()


@dataclass(frozen=True)
class Imported:
    """Something in a module that has no source beside the file, by its dotted name."""

    path: str

    @property
    def holder(self) -> str:
        return self.path.rpartition(".")[0]

    @property
    def name(self) -> str:
        return self.path.rpartition(".")[2]


@dataclass(eq=False)
class Class:
    name: str
    file: str
    line: int
    #: The standard class that it derives from, if it is an enum.
    base: type[enum.Enum] | None = None
    #: The type that its values are converted to.
    mixin: type | None = None
    is_metaclass: bool = False
    #: Members, or the integer constants of a class that is no enum.
    values: dict[str, Any] = field(default_factory=dict)
    lines: dict[str, int] = field(default_factory=dict)
    #: Its methods' syntax trees, inherited ones included, and its nested classes.
    methods: dict[str, Any] = field(default_factory=dict)
    nested: dict[str, Class] = field(default_factory=dict)
    problem: str | None = None


@dataclass(frozen=True)
class Member:
    owner: Class
    name: str


class Names(Protocol):
    """A scope. Raises `Unresolved` for a name whose value is not known."""

    def __call__(self, name: str, /) -> Any: ...


def is_plain(value: Any) -> bool:
    """Whether it is plain data rather than a symbolic value."""
    if isinstance(value, (tuple, list)):
        return all(map(is_plain, value))
    return value is None or isinstance(value, (int, float, str, bytes))
