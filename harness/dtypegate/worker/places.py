"""Where an imported subject is written, so that a report can point at it."""

from __future__ import annotations

import inspect
import linecache
import re
import sys
from typing import Any

from dtypegate.model.subjects import Reference


def place_of(subject: Any, member: str = "") -> tuple[str, int] | None:
    """The file and line of its definition, or of that member's. None for a native subject."""
    try:
        return _place(subject, member) if isinstance(subject, Reference) else None
    except Exception:  # A subject's `__name__` or `__module__` may raise anything.
        return None


def _place(subject: Reference, member: str) -> tuple[str, int] | None:
    obj = subject.obj
    target = getattr(getattr(subject, "spec", None), "target", subject.name)
    module, _, path = (target if ":" in target else subject.name).partition(":")
    named = path.partition("(")[0].rpartition(".")[2].replace("*", r"\w*")
    own = obj if inspect.isclass(obj) or inspect.isfunction(obj) else type(obj)
    for home, name in ((own.__module__, re.escape(str(own.__name__))), (module, named)):
        file = getattr(sys.modules.get(home), "__file__", None) or ""
        if not file.endswith(".py") or home.partition(".")[0] in sys.stdlib_module_names:
            continue
        lines = linecache.getlines(file)
        start = _first(rf"\s*(class|def)\s+{name}\b", lines) or _first(rf"{name}\s*[:=,]", lines)
        if start:
            return file, (member and _member_line(member, lines, start)) or start
    return None


def _first(pattern: str, lines: list[str]) -> int | None:
    matches = re.compile(pattern).match
    return next((at for at, line in enumerate(lines, 1) if matches(line)), None)


def _member_line(member: str, lines: list[str], start: int) -> int | None:
    """The member's line within the class body that starts at `start`."""
    rest = lines[start:]
    block = rest[: (_first(r"[^\s#]", rest) or len(rest) + 1) - 1]
    found = _first(rf"""\s+["']?{re.escape(member)}["']?\s*[:=]""", block)
    return found and start + found
