"""A source that is a folder or a checkout, and how the user's paths map into it."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dtypegate.config.file import nearest_pyproject
from dtypegate.config.settings import Settings
from dtypegate.environments import git
from dtypegate.environments.folders import is_project, module_name
from dtypegate.environments.sources import Source
from dtypegate.environments.workspaces import members


@dataclass(frozen=True)
class Tree:
    root: Path
    #: The user's folders of which `root` is another version.
    user_roots: tuple[Path, ...]
    #: The folder to install, if there is one.
    project: Path | None
    #: Otherwise, the folders to put on the path.
    import_roots: tuple[Path, ...]
    is_checkout: bool = False

    def counterpart(self, path: str) -> Path | None:
        """This side's version of one of the user's files or folders."""
        if Path(path).is_relative_to(self.root):
            return Path(path)
        around = (twin for twin in self.user_roots if Path(path).is_relative_to(twin))
        moved = (self.root / Path(path).relative_to(twin) for twin in around)
        return next(filter(Path.exists, moved), None)

    def member_roots(self) -> tuple[Path, ...]:
        """The import folders of a uv workspace whose root is not itself a project."""
        return _with_src(*(each for root in self.import_roots for each in members(root).values()))

    def own_import_paths(self, paths: Sequence[Path]) -> list[Path]:
        """This tree's versions of the host's import paths, for those that hold the user's code."""
        found = []
        for path in paths:
            own = self.counterpart(str(path))
            # Skip a folder with extensions built in place: a copy without them would not import.
            if own and own.is_dir() and not _has_in_place_build(path, own):
                found += [own] if own != path or git.tracked_names(path) else []
        return found

    def locate(self, folder: Path, path: str) -> Path:
        """Resolve a relative path that a file in `folder` names.

        A checkout lies in the cache, so a path that leaves it is resolved from the user's
        repository.
        """
        place = (folder / path).resolve()
        leaves = folder.is_relative_to(self.root) and not place.is_relative_to(self.root)
        if not (leaves and self.is_checkout):
            return place
        place = (self.user_roots[0] / folder.relative_to(self.root) / path).resolve()
        return self.counterpart(str(place)) or place

    def follow(self, settings: Settings) -> Settings:
        """The settings with this side's headers and include folders."""

        def moved(paths: Sequence[str]) -> tuple[str, ...]:
            return tuple(str(self.counterpart(path) or path) for path in paths)

        subjects = tuple(
            dataclasses.replace(spec, header=moved(spec.header), include=moved(spec.include))
            for spec in settings.subjects
        )
        return dataclasses.replace(settings, subjects=subjects)


def _has_in_place_build(folder: Path, other: Path) -> bool:
    packages = [each.parent for each in folder.glob("*/__init__.py")]
    built = [*folder.glob("*.so"), *(file for each in packages for file in each.rglob("*.so"))]
    return not all((other / file.relative_to(folder)).exists() for file in built)


def tree_of(source: Source, others: Sequence[Source]) -> Tree:
    if source.kind == "git":
        top, root = git.repository(), git.checkout(source.value).resolve()
        here = root / Path.cwd().relative_to(top)
        upwards = [each for each in (here, *here.parents) if each.is_relative_to(root)]
        project = next(filter(is_project, upwards), None)
        roots = () if project else _with_src(here, root)
        return Tree(root, (top,), project, roots, is_checkout=True)
    root = Path(source.value)
    config = nearest_pyproject()
    user_roots = [Path(other.value) for other in others if other.kind == "folder"]
    user_roots += [Path.cwd(), *([config.parent] if config else [])]
    project = root if is_project(root) else None
    return Tree(root, tuple(user_roots), project, () if project else _with_src(root))


def _with_src(*folders: Path) -> tuple[Path, ...]:
    found = (each for folder in folders for each in (folder, folder / "src") if each.is_dir())
    return tuple(each for each in dict.fromkeys(found) if _is_root(each, folders))


def _is_root(folder: Path, named: Sequence[Path]) -> bool:
    return folder in named or not (folder / "__init__.py").exists()


def tracked_modules(folders: Sequence[Path]) -> set[str]:
    """The modules in these folders that git tracks."""
    top = git.repository()
    inside = [folder for folder in folders if folder.is_relative_to(top)]
    entries = {entry for folder in inside for entry in git.tracked_names(folder)}
    return {name for entry in entries if (name := module_name(entry))}
