"""The folder of built environments and checkouts. An entry is either whole or absent."""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import IO

from dtypegate.model.errors import UsageError

#: Part of every key: raise it when entries are laid out differently.
_LAYOUT = 2
_SECTIONS = ("environments", "checkouts")

# Shared locks, held until this process ends, so that `clear` cannot remove an entry in use.
_in_use: dict[Path, IO[bytes]] = {}


def folder() -> Path:
    if chosen := os.environ.get("DTYPEGATE_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "dtypegate").absolute()


def entry(section: str, key: object, build: Callable[[Path], object]) -> Path:
    """The cached folder for a key of JSON data.

    If it is missing, `build` fills an empty folder, which is then moved into place.
    """
    root = folder()
    digest = hashlib.sha256(json.dumps([_LAYOUT, key]).encode()).hexdigest()[:24]
    place = root / section / digest
    try:
        place.parent.mkdir(parents=True, exist_ok=True)
        if root not in _in_use:
            _in_use[root] = _lock(root / "in-use.lock", fcntl.LOCK_SH)
        with _lock(place.with_suffix(".lock"), fcntl.LOCK_EX):
            if not place.is_dir():
                _build_into(place, build)
    except OSError as error:
        raise UsageError(
            f"cannot write the cache {root}: {error.strerror}. Set DTYPEGATE_CACHE_DIR to "
            "another folder."
        ) from None
    return place


def _build_into(place: Path, build: Callable[[Path], object]) -> None:
    prefix = f"{place.name}.draft-"
    for abandoned in place.parent.glob(f"{prefix}*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    draft = Path(tempfile.mkdtemp(prefix=prefix, dir=place.parent))
    try:
        build(draft)
        draft.rename(place)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def clear() -> int:
    """Remove every entry, and nothing else that the folder holds. Returns how many there were."""
    root = folder()
    if not root.is_dir():
        return 0
    if own := _in_use.pop(root, None):
        own.close()
    try:
        with _lock(root / "in-use.lock", fcntl.LOCK_EX | fcntl.LOCK_NB):
            return sum(_empty(root / section) for section in _SECTIONS)
    except BlockingIOError:
        raise UsageError(f"another run is using {root}. Clear it when that has ended.") from None
    except OSError as error:
        raise UsageError(f"cannot clear {root}: {error.strerror}.") from None


def _empty(section: Path) -> int:
    pattern = "[0-9a-f]" * 24
    entries = list(section.glob(pattern))
    for place in entries:  # rename first, so that an interrupt leaves no half-deleted entry
        place.rename(place.with_name(f"{place.name}.draft-removed"))
    for draft in section.glob(f"{pattern}.draft-*"):
        shutil.rmtree(draft)
    for lock in section.glob(f"{pattern}.lock"):
        lock.unlink()
    return len(entries)


def _lock(path: Path, mode: int) -> IO[bytes]:
    file = path.open("ab")
    try:
        fcntl.flock(file, mode)
    except BaseException:
        file.close()
        raise
    return file
