"""Reading the enums of C and C++ headers: the compiler's values, or "unresolved", never a guess."""

from dtypegate.headers.model import HeaderEnum, HeaderError
from dtypegate.headers.reader import read_enum, read_enums

__all__ = ["HeaderEnum", "HeaderError", "read_enum", "read_enums"]
