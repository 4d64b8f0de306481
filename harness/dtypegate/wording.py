"""Turning a subject's objects and errors into short text, whatever they do when asked."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
# Controls, direction overrides, non-characters, lone surrogates, and line and paragraph separators.
_UNPRINTABLE = ("Cc", "Cf", "Cn", "Cs", "Zl", "Zp")


def clip(text: str, length: int = 300) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."


def show(value: object) -> str:
    """A short `repr` that never raises and holds no address."""
    try:
        return clip(_ADDRESS.sub("", repr(value)))
    except Exception:
        return f"<{type(value).__name__} with a broken repr>"


def describe(error: BaseException) -> str:
    """An exception's type and the first line of its message."""
    try:
        lines = str(error).strip().splitlines()
    except Exception:
        lines = []
    name = type(error).__name__
    return clip(_ADDRESS.sub("", f"{name}: {lines[0]}")) if lines else name


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def listing(names: Sequence[str], most: int = 6) -> str:
    """The first few names, and how many more there are."""
    if len(names) <= most:
        return ", ".join(names)
    return f"{', '.join(names[:most])} and {len(names) - most:,} more"


def printable(text: str, *, multiline: bool = False) -> str:
    """Text in which nothing can steer a terminal, start a line, or break an encoder."""
    if text.isprintable():
        return text
    return "".join(
        repr(char)[1:-1]
        if unicodedata.category(char) in _UNPRINTABLE and not (multiline and char == "\n")
        else char
        for char in text
    )
