"""Three versions of one module, whose functions differ in cost by a known amount."""

from __future__ import annotations

from pathlib import Path

#: Each function repeats one line. A hundred repeats make each further one a percent.
LINES = {"lookup": "table[member]", "compare": "member == other", "access": "DType.E4M3"}
NAMES = list(LINES)

_HEAD = """import enum

DType = enum.IntEnum("DType", "BYTE E4M3 E5M2")
member, other, table = DType.E4M3, DType.E5M2, dict.fromkeys(DType)
"""


def write_version(folder: Path, percent_slower: int) -> Path:
    """A module `work`, with NAME() slowed by that much and equal_NAME() never slowed."""
    source = _HEAD
    for name, line in LINES.items():
        for prefix, repeats in (("", 100 + percent_slower), ("equal_", 100)):
            source += f"\ndef {prefix}{name}():\n" + f"    {line}\n" * repeats
    folder.mkdir()
    (folder / "work.py").write_text(source)
    return folder
