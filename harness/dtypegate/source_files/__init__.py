"""Reading an enum or a table from its source file. No code of the subject is imported or run."""

from dtypegate.source_files.model import Borrowed, SourceEnum, SourceTable, Unresolved
from dtypegate.source_files.reading import enums_in_file, table_in_file

__all__ = ["Borrowed", "SourceEnum", "SourceTable", "Unresolved", "enums_in_file", "table_in_file"]
