"""What a folder holds: a project or loose modules."""

from __future__ import annotations

import os
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path

from dtypegate.files import read_text
from dtypegate.model import limits

_NEVER_BUILT_FROM = {".git", "__pycache__", "node_modules"}
_NEVER_BUILT_FROM |= {".asv", ".hypothesis", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".tox"}
_BUILD_OUTPUTS = {"build", "dist"}
_MODULE_SUFFIXES = (".py", ".pyc", ".so", ".pyd")


def is_project(folder: Path) -> bool:
    """Whether the folder can be built.

    A `pyproject.toml` that only configures tools is not enough.
    """
    if (folder / "setup.py").is_file():
        return True
    if not (file := folder / "pyproject.toml").is_file():
        return False
    try:
        document = tomllib.loads(read_text(file, "project file", limits.CONFIG_BYTES))
    except tomllib.TOMLDecodeError:
        return True  # the installer will say what is wrong with it
    return "project" in document or "build-system" in document


def is_clutter(path: Path) -> bool:
    """Whether it is a build output or a tool's cache, rather than an input of a build."""
    return path.name in _BUILD_OUTPUTS or _is_tool_folder(path)


def _is_tool_folder(path: Path) -> bool:
    is_named = path.name in _NEVER_BUILT_FROM or path.name.endswith(".egg-info")
    return is_named or os.path.isfile(path / "pyvenv.cfg")  # noqa: PTH113


def files_in(folder: Path, ignoring: Path | None = None) -> Iterator[Path]:
    """The files below a folder in a fixed order, following links and skipping clutter."""
    visited: set[Path] = {ignoring.resolve()} if ignoring else set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        here = Path(parent)
        if here.resolve() in visited:
            folders.clear()
            continue
        visited.add(here.resolve())
        is_skipped = is_clutter if here == folder else _is_tool_folder
        folders[:] = sorted(each for each in folders if not is_skipped(here / each))
        yield from (here / name for name in sorted(files))


def module_name(entry: str) -> str | None:
    """The name under which a file or folder could be imported."""
    name = entry.partition(".")[0] if entry.endswith(_MODULE_SUFFIXES) else entry
    return name if name.isidentifier() and not name.startswith("__") else None


def modules_in(folders: Iterable[Path], namespaces: Iterable[str] | None = None) -> dict[str, str]:
    """By importable name, the first folder that has it.

    Any subfolder could be a namespace package, so one counts only if it is in `namespaces` (None
    allows all), and never ahead of a regular module.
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
