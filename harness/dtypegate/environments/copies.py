"""Finding a tree's own copy of some code, and telling whether two copies differ."""

from __future__ import annotations

import filecmp
import functools
import os
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from dtypegate.environments import cache, git
from dtypegate.environments.folders import files_in, is_clutter, module_name
from dtypegate.model import limits
from dtypegate.worker.subjects.packages import in_site_packages


class FileListing:
    """The source files under a folder, without what git ignores and what tools generate."""

    def __init__(self, root: Path, without: Collection[Path] = ()) -> None:
        self.root = root
        inner = (*without, cache.folder().resolve())
        self._without = [each for each in inner if not root.is_relative_to(each)]

    @functools.cached_property
    def files(self) -> list[Path]:
        if not self.root.is_dir():
            return [self.root] if self.root.exists() else []
        found: list[Path] = []
        for entry in git.unignored(self.root) or [self.root]:
            if not any(map(entry.is_relative_to, self._without)):
                found += files_in(entry, cache.folder()) if entry.is_dir() else [entry]
        tops = {file.relative_to(self.root).parts[0] for file in found}
        skipped = [*self._without, *filter(is_clutter, (self.root / top for top in tops))]
        prefixes = tuple(f"{each}{os.sep}" for each in skipped)
        return [
            file
            for file in found
            if not str(file).startswith(prefixes) and "__pycache__" not in file.parts
            if os.path.isfile(file)  # noqa: PTH113
        ]

    def modules_named(self, module: str, *, is_package: bool) -> list[Path]:
        """The files or folders that would import as `module` if their parent were on the path."""
        path = os.sep + module.replace(".", os.sep)
        ending = f"{path}{os.sep}__init__.py" if is_package else f"{path}.py"
        return [
            file.parent if is_package else file
            for file in self.files
            if str(file).endswith(ending) and not in_site_packages(file)
            if not Path(str(file).removesuffix(ending), "__init__.py").exists()
        ]


def differ(first: FileListing, second: FileListing, counts: Callable[[Path], bool] = bool) -> bool:
    """Whether the files selected by `counts` differ in their names or contents."""
    ours, theirs = (
        {file.relative_to(each.root): file for file in each.files if counts(file)}
        for each in (first, second)
    )
    with suppress(OSError):
        if ours.keys() == theirs.keys():
            return not all(filecmp.cmp(ours[name], theirs[name], shallow=False) for name in ours)
    return True


def resembles(place: Path, other: Path) -> bool:
    """Whether `other` is a version of `place`, unlike, say, a folder `tests/torch` and torch."""
    ours = _names_in(place)
    return 2 * len(ours & _names_in(other)) >= len(ours)


def _names_in(place: Path) -> set[str]:
    with suppress(OSError):
        if place.is_dir():
            return {"", *(name for each in place.iterdir() if (name := module_name(each.name)))}
        with place.open(errors="replace") as file:
            return set(re.findall(r"[^\W\d]\w*", file.read(limits.MIB)))
    return set()
