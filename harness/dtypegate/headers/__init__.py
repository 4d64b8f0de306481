"""Reading the enums of C and C++ headers. Values come from the compiler, and are never guessed."""

from dtypegate.headers.model import HeaderEnum, HeaderError
from dtypegate.headers.reader import read_enum, read_enums

__all__ = ["HeaderEnum", "HeaderError", "read_enum", "read_enums"]
