"""Short, safe text for a subject's objects and errors, even if their `repr` or `str` raises."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_EXPLANATION = re.compile(r"Explanation: (?P<reason>.+)")
_DIAGNOSTIC = re.compile(r"(\S+: (fatal )?(?=error: )|\S*/(?=ld: cannot))(?P<reason>.+)")
_EXCEPTION = re.compile(r"(?P<reason>[\w.]*(Error|Exception)[:(].*)")
# A chain of causes can be a loop.
_MOST_CAUSES = 16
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
    """An exception in one line: its `headline`, and any reason behind that.

    Only the type's name stands before the first colon, so a cause may be cut there.
    """
    first, reason = headline(error), reason_behind(error)
    if not reason:
        return first
    if ":" not in first:
        return f"{first}: caused by {reason}"
    return f"{first} {reason}" if first.endswith(":") else f"{first} ({reason})"


def headline(error: BaseException) -> str:
    """An exception's type and the first line of its message.

    Use this, not `describe`, in a cause or in a message that has no cause: waivers store those.
    """
    name, lines = type(error).__name__, _lines(error)
    return _tidy(f"{name}: {lines[0]}") if lines else name


def reason_behind(error: BaseException) -> str:
    """What went wrong, where the exception only wraps another or a tool's output; else empty."""
    if reason := _reason_in_text(error):
        return reason
    chain = [error]
    while (cause := chain[-1].__cause__) is not None and len(chain) < _MOST_CAUSES:
        chain.append(cause)
    first, *rest = _lines(error) or [""]
    if reason := _reason_in_text(chain[-1]):
        return reason
    if (said := _lines(chain[-1])) and said[0] not in first:
        return headline(chain[-1])
    return _tidy(rest[0].strip()) if rest and first.endswith(":") else ""


def reason_side(error: BaseException) -> dict[str, str]:
    """The `sides` of a finding whose message has only the `headline`."""
    reason = reason_behind(error)
    return {"reason": reason} if reason else {}


def _reason_in_text(error: BaseException) -> str:
    below = [clip(line.strip(), 2000) for line in _lines(error)[1:]]
    # A compiler's later errors follow from its first, and a traceback ends with its exception.
    for pattern, lines in ((_EXPLANATION, below), (_DIAGNOSTIC, below), (_EXCEPTION, below[::-1])):
        if found := next(filter(None, map(pattern.match, lines)), None):
            return _tidy(found["reason"])
    return ""


def _lines(error: BaseException) -> list[str]:
    try:
        return [line for line in str(error).strip().splitlines() if line.strip()]
    except Exception:
        return []


def _tidy(line: str) -> str:
    return clip(_ADDRESS.sub("", line))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def listing(names: Sequence[str], most: int = 6) -> str:
    """The first few names, and how many more there are."""
    if len(names) <= most:
        return ", ".join(names)
    return f"{', '.join(names[:most])} and {len(names) - most:,} more"


def printable(text: str, *, multiline: bool = False) -> str:
    """Escape the characters that could control a terminal, start a new line or fail to encode."""
    if text.isprintable():
        return text
    return "".join(
        repr(char)[1:-1]
        if unicodedata.category(char) in _UNPRINTABLE and not (multiline and char == "\n")
        else char
        for char in text
    )


def inert(line: str) -> str:
    """Escape CI workflow commands: `::` at the start of a line, and `##[` anywhere in it."""
    if line.lstrip().startswith("::"):
        line = line.replace("::", r"\x3a:", 1)
    return line.replace("##[", r"#\x23[").replace("##vso[", r"#\x23vso[")


def log_line(text: str) -> str:
    return inert(printable(text))
