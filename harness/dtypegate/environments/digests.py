"""Digests of everything that a build may read, for the keys of cached environments."""

from __future__ import annotations

import hashlib
import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from dtypegate.environments import git
from dtypegate.environments.folders import files_in, is_clutter
from dtypegate.model import limits

_NATIVE = {".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hh", ".hpp", ".hxx", ".inc", ".def"}
_NATIVE |= {".in", ".inl", ".cmake", ".pxd", ".pxi", ".pyx", ".rs", ".proto"}
_BUILD_FILES = {"setup.py", "setup.cfg", "pyproject.toml", "CMakeLists.txt", "meson.build"}
_BUILD_FILES |= {"Cargo.toml", "Makefile"}
_UPWARD_PATH = re.compile(r"(?:\.\./)+\w[\w.-]*")
_USES_PARENT_FOLDER = re.compile(
    r"""["']\.\.["']|\.parents\b|\.parent\.parent|pardir|dirname\([\w.]*dirname"""
)
_QUOTED_NAME = re.compile(r"""["'](\w[\w.-]*)["'/]""")


def digest_of(path: Path, *, ignoring: Path | None = None) -> str:
    """The digest of a file, or of a folder with its git state and the paths it refers to."""
    if not path.is_dir():
        return _fingerprint(path)
    commit, changed, ignored = git.state_of(path)
    files = list(files_in(path, ignoring))
    outside = {*changed, *(each for each in ignored if each.suffix in _NATIVE)}
    outside |= {named for file in files for named in _named_in(file)}
    for each in sorted(outside):
        is_apart = not each.is_relative_to(path) and not path.is_relative_to(each)
        if is_apart and not is_clutter(each) and not (ignoring and each.is_relative_to(ignoring)):
            files += files_in(each, ignoring) if each.is_dir() else [each]
    digest = hashlib.sha256(os.fsencode(commit))
    for file in sorted(set(files)):
        digest.update(os.fsencode(f"{os.path.relpath(file, path)}\0{_fingerprint(file)}"))
    return digest.hexdigest()


def is_compiled_from(file: Path) -> bool:
    """Whether a change in it may change an extension module."""
    return file.name in _BUILD_FILES or file.suffix in _NATIVE


def _fingerprint(file: Path) -> str:
    """A hash of the file's content or, for a large file, its size and times."""
    with suppress(OSError):
        if (content := _content(file)) is not None:
            return hashlib.sha256(content).hexdigest()
        facts = file.stat()
        return f"{facts.st_size} {facts.st_mtime_ns} {facts.st_ctime_ns}"
    return "unreadable"


def _content(file: Path) -> bytes | None:
    facts = file.stat()
    is_small = stat.S_ISREG(facts.st_mode) and facts.st_size <= limits.MIB
    return file.read_bytes() if is_small else None


def _named_in(file: Path) -> Iterator[Path]:
    """The outside paths, such as `../include`, that a build file or a native source names."""
    if not is_compiled_from(file):
        return
    with suppress(OSError):
        text = (_content(file) or b"").decode(errors="replace")
        paths = _UPWARD_PATH.findall(text)
        if file.name == "setup.py" and _USES_PARENT_FOLDER.search(
            text
        ):  # it builds paths from parts
            paths += [f"../{name}" for name in _QUOTED_NAME.findall(text)]
        places = (Path(os.path.normpath(file.parent / each)) for each in paths)
        yield from filter(os.path.exists, places)
