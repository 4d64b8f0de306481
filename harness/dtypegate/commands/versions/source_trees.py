"""Finding copies of the code that ran in the sources that are folders or commits."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from pathlib import Path

from dtypegate.commands.versions.tracing import TOOLS
from dtypegate.environments.copies import FileListing, differ, resembles
from dtypegate.environments.digests import is_compiled_from
from dtypegate.environments.folders import is_project
from dtypegate.environments.tree import Tree
from dtypegate.model.origins import CodeUnit


class SourceTrees:
    """The file listings of the sources that are trees. Each is read on first use."""

    def __init__(self, trees: Sequence[Tree]) -> None:
        self.listings = {tree: _listing(tree, trees) for tree in trees}
        self.copies = functools.cache(self._copies)

    def _copies(self, name: str, place: str, defines: bool) -> dict[Tree, list[Path]]:
        """Each tree's copies of a unit, or `{}` if none is a version of the code that ran.

        If the unit `defines` a subject, the same name is enough; otherwise a copy must resemble it.
        """
        ran = Path(place)
        found = {
            tree: sorted(listing.modules_named(name, is_package=ran.is_dir()))
            for tree, listing in self.listings.items()
        }
        others = [each for places in found.values() for each in places if each != ran]
        is_named = defines and name.partition(".")[0] not in TOOLS
        return found if any(is_named or resembles(ran, each) for each in others) else {}

    def changed_copy(self, unit: CodeUnit, defines: bool) -> Path | None:
        """A copy of the unit that differs between the two trees, or None."""
        old, new = self.copies(unit.name, unit.place, defines).values() or ([], [])
        if len(old) != len(new):
            return (new or old)[0]
        pairs = zip(old, new, strict=True)
        return next((b for a, b in pairs if differ(FileListing(a), FileListing(b))), None)

    def has_changed_inputs(self, unit: CodeUnit) -> bool:
        """Whether the two trees differ in the files from which this unit was built."""
        place = Path(unit.built_from or unit.place)
        if unit.package and not unit.built_from:
            return False
        counts = is_compiled_from if unit.is_native else bool
        first, second = self.listings.values()
        for own, other in ((first, second), (second, first)):
            if place.is_relative_to(own.root):
                inside = [each for each in (place, *place.parents) if own.root in each.parents]
                if home := next(filter(is_project, inside), None):
                    own, other = (
                        FileListing(home),
                        FileListing(other.root / home.relative_to(own.root)),
                    )
                return differ(own, other, counts)
        return False


def _listing(tree: Tree, trees: Sequence[Tree]) -> FileListing:
    """The tree's files. Against a commit, the current folder means its whole working tree."""
    others = [each for each in trees if each is not tree]
    tops = [each.user_roots[0] for each in others if each.is_checkout and tree.root == Path.cwd()]
    return FileListing(tops[0] if tops else tree.root, without=[each.root for each in others])
