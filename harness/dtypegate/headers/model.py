"""The header reader's results and errors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from dtypegate.headers.declarations import EnumDeclaration
from dtypegate.model.errors import NotThere, UsageError

_Enum = TypeVar("_Enum", "HeaderEnum", EnumDeclaration)


class HeaderError(UsageError):
    """A header or one of its enums cannot be read. The message names the cause and the remedy."""


class NoSuchEnum(HeaderError, NotThere):
    """The file was read, and has no enum of that name."""


def enums_named(name: str, enums: Sequence[_Enum]) -> list[_Enum]:
    """The enums that `name` matches. Only a leading `::` selects a global one over nested ones."""
    wanted = "".join(name.split()).replace(".", "::")

    def matches(enum: _Enum) -> bool:
        names = enum.names or enum.enumerators
        if wanted.startswith("::"):
            return wanted[2:] in names
        return any(f"::{known}".endswith(f"::{wanted}") for known in names)

    found = list(filter(matches, enums))
    return [enum for enum in found if "::" in wanted and wanted in enum.names] or found


@dataclass(frozen=True)
class HeaderEnum:
    """One enum of a C or C++ header, with the values that the compiler gave it."""

    #: Every qualified name it goes by (typedefs, tag, aliases); none if it is anonymous.
    names: tuple[str, ...]
    #: The header that was read, and the file in which the enum turned out to be.
    header: str
    file: str
    line: int
    enumerators: tuple[str, ...]
    #: One value per enumerator. Empty if the enum is `unresolved`.
    values: tuple[int, ...]
    unresolved: str | None
    #: What goes before an enumerator to name it from the global scope, such as "lib::DType::".
    qualifier: str
    #: The compiler and the options under which it reads the header; none for a `.proto`.
    command: tuple[str, ...]
    #: Includes that are not installed, and were read as empty files.
    missing_includes: tuple[str, ...]
    #: The line of each enumerator in `file`.
    lines: tuple[int, ...] = ()

    @property
    def name(self) -> str:
        return self.names[0] if self.names else "(anonymous)"

    @property
    def member_lines(self) -> dict[str, int]:
        return dict(zip(self.enumerators, self.lines, strict=False))

    @property
    def location(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def members(self) -> dict[str, int]:
        """Names and values in the header's order, aliases included."""
        if self.unresolved:
            raise HeaderError(
                f"enum {self.name} ({self.location}) is unresolved: {self.unresolved}"
            )
        return dict(zip(self.enumerators, self.values, strict=True))
