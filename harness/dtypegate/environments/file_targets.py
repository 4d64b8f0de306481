"""Resolving file targets, which are read and not imported, in each version."""

from __future__ import annotations

import dataclasses
from pathlib import Path

from dtypegate.config.settings import Settings
from dtypegate.environments.tree import Tree
from dtypegate.model.errors import UsageError
from dtypegate.model.file_target import FileTarget, named_targets
from dtypegate.model.spec import PACKAGE_PATH, SubjectSpec


def only_reads(settings: Settings) -> bool:
    """Whether every target is a plain file, so that the source need not be built or installed."""
    specs = settings.subjects
    targets = [FileTarget.of(text, spec) for spec in specs for text in named_targets(spec)]
    paths = [each.path for each in targets if each]
    are_all_files = bool(targets) and len(paths) == len(targets) and not settings.stmt
    paths += [path for spec in specs for path in (*spec.header, *spec.include)]
    return are_all_files and not any(path.startswith(PACKAGE_PATH) for path in paths)


def with_own_files(settings: Settings, tree: Tree | None) -> Settings:
    """Point the file targets at this version's files, even at one that it lacks.

    Otherwise the user's copy would be read in its place.
    """

    def moved(spec: SubjectSpec) -> SubjectSpec:
        files = {}
        for text in named_targets(spec):
            if (target := FileTarget.of(text, spec)) and not target.path.startswith(PACKAGE_PATH):
                own = _in_tree(target, tree) if tree else _in_package(Path(target.path))
                if not own and text == spec.target:
                    raise UsageError(
                        f"{target.file} is not part of the versions, so it would be compared with "
                        "itself. Name it by its path in the project, or as pkg:PACKAGE/FILE."
                    )
                files[target.file] = own or target.path
        return dataclasses.replace(spec, files=files)

    return dataclasses.replace(settings, subjects=tuple(map(moved, settings.subjects)))


def _in_tree(target: FileTarget, tree: Tree) -> str | None:
    path = Path(target.path)
    places = (tree.root / path.relative_to(t) for t in tree.user_roots if path.is_relative_to(t))
    found = tree.counterpart(target.path) or next(places, None)
    return str(found) if found else None


def _in_package(path: Path) -> str | None:
    """The `pkg:` path of a file that lies in a package, or None."""
    packages = [folder for folder in path.parents if (folder / "__init__.py").is_file()]
    return f"{PACKAGE_PATH}{path.relative_to(packages[-1].parent)}" if packages else None
