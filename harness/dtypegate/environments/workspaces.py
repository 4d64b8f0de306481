"""Reading uv workspaces from `pyproject.toml` files."""

from __future__ import annotations

import os
import tomllib
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from dtypegate.files import read_text
from dtypegate.model import limits
from dtypegate.model.errors import UsageError

_TABLES = ("workspace", "sources")


def read_toml(file: Path) -> dict[str, Any]:
    try:
        document = tomllib.loads(read_text(file, "config", limits.CONFIG_BYTES))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{file} is not valid TOML: {error}.") from None
    return _checked(document, file)


def pyproject(folder: Path) -> dict[str, Any]:
    """The folder's `pyproject.toml`, or `{}` if it is missing or broken.

    A build reports the latter.
    """
    try:
        return read_toml(folder / "pyproject.toml")
    except UsageError:
        return {}


def uv_table(folder: Path) -> dict[str, Any]:
    tool = pyproject(folder).get("tool")
    table = tool.get("uv") if isinstance(tool, dict) else None
    return _checked(table, folder / "pyproject.toml") if isinstance(table, dict) else {}


def _checked(table: dict[str, Any], file: Path) -> dict[str, Any]:
    """Validate the keys that this package reads. uv validates the rest."""
    indexes = table.get("index", [])
    if not isinstance(indexes, list) or not all(isinstance(each, dict) for each in indexes):
        raise UsageError(f"in {file}, uv's `index` must be a list of tables.")
    for key in _TABLES:
        if not isinstance(table.get(key, {}), dict):
            raise UsageError(f"in {file}, uv's `{key}` must be a table.")
    return table


def members(root: Path) -> dict[str, Path]:
    """The projects of the workspace that this folder declares, by name."""
    if (workspace := uv_table(root).get("workspace")) is None:
        return {}

    def matching(key: str) -> set[Path]:
        patterns = (os.path.relpath(root / str(each), root) for each in workspace.get(key, ()))
        return {path.resolve() for each in patterns if each != "." for path in root.glob(each)}

    found = {}
    for folder in (root, *sorted(matching("members") - matching("exclude"))):
        project = pyproject(folder).get("project")
        if isinstance(project, dict) and "name" in project:
            found[str(canonicalize_name(str(project["name"])))] = folder
    return found


def root_of(folder: Path) -> Path | None:
    """The root of the workspace to which the project around this folder belongs."""
    projects = [each for each in (folder, *folder.parents) if pyproject(each)]
    for root in projects:
        if "workspace" in uv_table(root):
            return root if projects[0] in (root, *members(root).values()) else None
    return None
