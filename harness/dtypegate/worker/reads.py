"""Tracking the files that a run reads, in the host or a worker, so that no output replaces one."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

#: The output file, if it already exists. Workers watch their reads only when this is set.
at_risk: str | None = None

_read: set[Path] = set()


def note(path: str | os.PathLike[str]) -> None:
    """Record a file that the host read, or that a compiler read for a worker."""
    _read.add(Path(path).absolute())
    sys.audit("dtypegate.read", os.fspath(path))


def has_read(path: Path) -> bool:
    return any(_is_same(path, each) for each in list(_read))


def forget() -> None:
    global at_risk
    at_risk = None
    _read.clear()


def watch(path: str, tell: Callable[[], object]) -> None:
    """Call `tell` whenever this process reads that file, under any name."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if (file_in := _EVENTS.get(event)) and _is_same(path, file_in(arguments)):
            tell()

    sys.addaudithook(hook)


#: The file that each audit event reads, if any.
_EVENTS: dict[str, Callable[[tuple[Any, ...]], Any]] = {
    "open": lambda given: None if given[2] & os.O_WRONLY else given[0],
    # A module with cached bytecode runs, though its source is never opened.
    "exec": lambda given: getattr(given[0], "co_filename", None),
    "import": lambda given: given[1],
    "ctypes.dlopen": lambda given: given[0],
    "dtypegate.read": lambda given: given[0],
}


def _is_same(path: str | Path, other: object) -> bool:
    with suppress(OSError, ValueError):
        return isinstance(other, (str, bytes, os.PathLike)) and Path(path).samefile(
            os.fsdecode(other)
        )
    return False
