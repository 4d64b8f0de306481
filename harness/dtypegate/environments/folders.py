"""What a folder holds: a project or loose modules, and whether it has changed."""

from __future__ import annotations

import hashlib
import os
import stat
import tomllib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from dtypegate.environments import git
from dtypegate.files import read_text
from dtypegate.model import limits

_NEVER_BUILT_FROM = {".git", "__pycache__", "node_modules"}
_NEVER_BUILT_FROM |= {".asv", ".hypothesis", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".tox"}
_BUILD_OUTPUTS = {"build", "dist"}
_MODULE_SUFFIXES = (".py", ".pyc", ".so", ".pyd")


def is_project(folder: Path) -> bool:
    """A `pyproject.toml` that only configures tools does not make one."""
    if (folder / "setup.py").is_file():
        return True
    if not (file := folder / "pyproject.toml").is_file():
        return False
    try:
        document = tomllib.loads(read_text(file, "project file", limits.CONFIG_BYTES))
    except tomllib.TOMLDecodeError:
        return True  # the installer will say what is wrong with it
    return "project" in document or "build-system" in document


def digest_of(path: Path, *, ignoring: Path | None = None) -> str:
    """Changes whenever a file, or anything in a folder that a build may read, changes."""
    digest = hashlib.sha256()
    if not path.is_dir():
        return _mark(path)
    # A project in a larger repository may build from files beside it.
    digest.update(git.state_of(path).encode(errors="replace"))
    visited: set[Path] = {ignoring.resolve()} if ignoring else set()
    for parent, folders, files in os.walk(path, followlinks=True):
        here = Path(parent)
        if here.resolve() in visited or (here != path and "pyvenv.cfg" in files):
            folders.clear()
            continue
        visited.add(here.resolve())
        skipped = _NEVER_BUILT_FROM | (_BUILD_OUTPUTS if here == path else set())
        folders[:] = sorted(f for f in folders if f not in skipped and not f.endswith(".egg-info"))
        for name in sorted(files):
            digest.update(os.fsencode(f"{(here / name).relative_to(path)}\0{_mark(here / name)}"))
    return digest.hexdigest()


def _mark(file: Path) -> str:
    with suppress(OSError):
        facts = file.stat()
        if stat.S_ISREG(facts.st_mode) and facts.st_size <= limits.MIB:
            return hashlib.sha256(file.read_bytes()).hexdigest()
        return f"{facts.st_size} {facts.st_mtime_ns} {facts.st_ctime_ns}"
    return "unreadable"


def module_name(entry: str) -> str | None:
    """The name under which a file or folder could be imported."""
    name = entry.partition(".")[0] if entry.endswith(_MODULE_SUFFIXES) else entry
    return name if name.isidentifier() and not name.startswith("__") else None


def modules_in(folders: Iterable[Path], namespaces: Iterable[str] | None = None) -> dict[str, str]:
    """Each importable name with the first folder that holds it.

    Any folder passes for a namespace package, so those count only if they are in `namespaces`
    (None lets all count), and never ahead of a real module.
    """
    found: dict[str, str] = {}
    bare: dict[str, str] = {}
    for folder in folders:
        for entry in sorted(folder.iterdir()) if folder.is_dir() else ():
            if name := module_name(entry.name):
                if entry.name != name or os.path.isfile(entry / "__init__.py"):  # noqa: PTH113
                    found.setdefault(name, str(folder))
                elif entry.is_dir() and (namespaces is None or name in namespaces):
                    bare.setdefault(name, str(folder))
    return {**bare, **found}
