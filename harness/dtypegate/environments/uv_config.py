"""Reading the part of the user's uv config that says where packages come from."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from dtypegate.environments.workspaces import read_toml, root_of, uv_table

_KEPT = {"index", "index-url", "extra-index-url", "find-links", "no-index", "index-strategy"}
_KEPT |= {"keyring-provider", "allow-insecure-host", "native-tls", "system-certs", "offline"}
_KEPT |= {"http-proxy", "https-proxy", "no-proxy", "cache-dir"}
_PLACES = ("index", "index-url", "extra-index-url", "find-links", "cache-dir")


def is_on(value: str | None) -> bool:
    return (value or "").lower() in ("1", "true", "t", "yes", "y", "on")


def from_files() -> dict[str, Any]:
    """Merged as uv does it: lists are joined, and otherwise the nearest file wins."""
    merged: dict[str, Any] = {}
    for folder, table in _tables():
        pip = table.get("pip")
        for part in (pip if isinstance(pip, dict) else {}, table):
            for key in part.keys() & _KEPT:
                value = anchored(part[key], folder) if key in _PLACES else part[key]
                if isinstance(value, list) and isinstance(merged.get(key), list):
                    merged[key] += value
                merged.setdefault(key, value)
    if isinstance(indexes := merged.get("index"), list):
        merged["index"] = distinct(indexes)
    return dict(sorted(merged.items()))


def distinct(indexes: list[Any]) -> list[Any]:
    """Drop repeats: uv allows one index of each name, and one default, in a file."""
    kept: list[Any] = []
    for index in indexes:
        marks = [(k, index[k]) for k in ("name", "default") if index.get(k)]
        if not any(mark in each.items() for each in kept for mark in marks):
            kept.append(index)
    return kept


def anchored(value: Any, folder: Path) -> Any:
    """The value with absolute paths, since it is written to a config in another folder."""
    if isinstance(value, list):
        return [anchored(each, folder) for each in value]
    if isinstance(value, dict):
        return {k: anchored(v, folder) if k == "url" else v for k, v in value.items()}
    if isinstance(value, str) and "://" not in value and not value.startswith("file:"):
        return str(folder / os.path.expanduser(value))  # noqa: PTH111
    return value


def _tables() -> Iterator[tuple[Path, Mapping[str, Any]]]:
    if chosen := os.environ.get("UV_CONFIG_FILE"):
        yield Path(chosen).absolute().parent, read_toml(Path(chosen))
        return
    if is_on(os.environ.get("UV_NO_CONFIG")):
        return
    start = root_of(Path.cwd()) or Path.cwd()
    for folder in (start, *start.parents):
        file = folder / "uv.toml"
        if table := read_toml(file) if os.path.isfile(file) else uv_table(folder):  # noqa: PTH113
            yield folder, table
            break
    own = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")  # noqa: PTH111
    shared = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)
    for homes in ([own], [*shared, "/etc"]):
        files = (Path(home, "uv", "uv.toml") for home in homes)
        if found := next(filter(os.path.isfile, files), None):
            yield found.parent, read_toml(found)
