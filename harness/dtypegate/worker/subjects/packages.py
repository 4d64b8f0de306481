"""Which installed distribution a module belongs to."""

from __future__ import annotations

import csv
import functools
import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit


def intact_distributions(**where: Any) -> Iterator[metadata.Distribution]:
    """The installed distributions, without the remains of interrupted installs or removals."""
    return filter(_is_intact, metadata.distributions(**where))


def _is_intact(distribution: metadata.Distribution) -> bool:
    with suppress(OSError, ValueError, TypeError):
        facts = distribution.metadata
        return bool(facts) and "Name" in facts and "Version" in facts
    return False


def in_site_packages(path: Path) -> bool:
    """Debian's `dist-packages` counts too."""
    return any(part.endswith("-packages") for part in path.parts)


def installed_version(distribution: str) -> str | None:
    return next((each.version for each in intact_distributions(name=distribution)), None)


def outer_entries(distribution: metadata.Distribution) -> set[tuple[str, ...]]:
    """The first two parts of each path that a distribution installed in `site-packages`."""
    if not (record := _text(distribution, "RECORD")):
        return _guessed_entries(distribution)
    entries = {tuple(row[0].split("/")[:2]) for row in csv.reader(record.splitlines()) if row}
    return {entry for entry in entries if entry[0] not in ("", "..", "__pycache__")}


def _guessed_entries(distribution: metadata.Distribution) -> set[tuple[str, ...]]:
    """`outer_entries` for a distribution without `RECORD`, which Debian and Homebrew remove."""
    name = _plain(distribution.name)
    tops = {_plain(each) for each in _text(distribution, "top_level.txt").split()} or {name}
    found: set[tuple[str, ...]] = set()
    with suppress(OSError):
        for entry in Path(str(distribution.locate_file(""))).iterdir():
            if entry.name.endswith("-info"):
                is_own = _plain(entry.stem.partition("-")[0]) == name
            else:
                is_own = _plain(entry.name.partition(".")[0]) in tops
            found |= {(entry.name,)} if is_own else set()
    return found


def _plain(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()


def _text(distribution: metadata.Distribution, file: str) -> str:
    with suppress(OSError, ValueError):
        return distribution.read_text(file) or ""
    return ""


def built_from(distribution: metadata.Distribution, *, editable: bool = False) -> str | None:
    """The local folder that it was installed from. With `editable`, only if it still runs there."""
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        origin = json.loads(_text(distribution, "direct_url.json"))
        if origin["dir_info"].get("editable") or not editable:
            return os.path.realpath(unquote(urlsplit(origin["url"]).path))
    return None


def distribution_of(file: Path) -> metadata.Distribution | None:
    """The distribution that installed a file.

    A module's name is not enough: namespaces are shared.
    """
    for folder in file.parents:
        if str(folder) in sys.path:
            parts = file.relative_to(folder).parts
            line = f"\n{'/'.join(parts)},"
            unlisted = []
            for distribution, record in _records_in(str(folder)):
                if line in record and _is_intact(distribution):
                    return distribution
                unlisted += [] if record.strip() else [distribution]
            if folder.name.endswith("-packages"):  # elsewhere it is a working tree's egg-info
                for distribution in filter(_is_intact, unlisted):
                    if parts[:1] in _guessed_entries(distribution):
                        return distribution
    return None


@functools.cache
def _records_in(folder: str) -> list[tuple[metadata.Distribution, str]]:
    return [(each, f"\n{_text(each, 'RECORD')}") for each in metadata.distributions(path=[folder])]


@functools.cache
def package_of(module_name: str) -> tuple[str, str | None]:
    """The name and version of the distribution that installed an imported module."""
    top = module_name.partition(".")[0]
    file = getattr(sys.modules.get(module_name), "__file__", None)
    if file and (distribution := distribution_of(Path(file))):
        return distribution.name, distribution.version
    declared = getattr(sys.modules.get(top), "__version__", None)
    return top, str(declared) if isinstance(declared, str) else installed_version(top)
