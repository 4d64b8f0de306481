"""What the header reader hands back."""

from __future__ import annotations

from dataclasses import dataclass

from dtypegate.model.errors import UsageError


class HeaderError(UsageError):
    """A header or one of its enums cannot be read. The message names the cause and the remedy."""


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
    #: One value an enumerator, or none where `unresolved` says why not.
    values: tuple[int, ...]
    unresolved: str | None
    #: What goes before an enumerator to name it from the global scope, such as "lib::DType::".
    qualifier: str
    #: The compiler and the options under which it reads the header.
    command: tuple[str, ...]
    #: Includes that are not installed, and were read as empty files.
    missing_includes: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.names[0] if self.names else "(anonymous)"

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
