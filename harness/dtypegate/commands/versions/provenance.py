"""Refusing a comparison in which a side does not run its own source's code.

Such a run would compare one copy with itself, and so would always pass.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from dtypegate.commands.versions.source_trees import SourceTrees
from dtypegate.commands.versions.tracing import TOOLS, Provenance, TracedCode
from dtypegate.environments import Environment
from dtypegate.environments.copies import FileListing, differ
from dtypegate.environments.tree import Tree
from dtypegate.model.errors import UsageError
from dtypegate.model.origins import CodeUnit
from dtypegate.registry import registry

# Every worker gets the host's copy of these, whatever the source holds.
_OURS = ("dtypegate", "dtypegate_suites")
_SAME = "so that copy would be compared with itself"


class WrongCode(UsageError):
    """A side would run code that does not come from its source."""


def require_own_code(sides: Sequence[Provenance]) -> None:
    """Raise `WrongCode` unless each subject runs its own source's code.

    `sides` has two items, or one if the other side is a snapshot.
    """
    sources = {_identity(side.environment) for side in sides}
    # Nothing to verify if one source is named twice, or the only live side is the current folder.
    if not sides or len(sources) < len(sides) or sources == {("folder", str(Path.cwd()))}:
        return
    run = _ProvenanceCheck(sides)
    for problems in (run.unaffected_subjects, run.hidden_changes, run.shadowed_code):
        if problem := next(problems(), None):
            raise WrongCode(problem)


def _identity(environment: Environment) -> tuple[str, str]:
    kind, value = environment.source.kind, environment.source.value
    if kind == "python":  # `python` and `python3` in one folder
        return kind, f"{Path(value).parent.resolve()} {Path(value).resolve()}"
    return kind, value


def _remedy(unit: CodeUnit) -> str:
    if unit.top in registry().packages:
        return "Workers get that copy because it publishes a suite. Give the suite its own package."
    if unit.is_native:
        return "Run this in the folder of a project that builds it, so that each side is built."
    return "Name the folder that holds it, or give its place within the source with --path."


class _ProvenanceCheck:
    def __init__(self, sides: Sequence[Provenance]) -> None:
        self._sides = sides
        self._environments = [side.environment for side in sides]
        self._trees = SourceTrees([each.tree for each in self._environments if each.tree])
        self._has_two_trees = len(self._trees.listings) == 2
        old, new = sides[0].ran, sides[-1].ran
        self._pairs = {name: (old[name], new[name]) for name in old if name in new}

    def unaffected_subjects(self) -> Iterator[str]:
        """Messages for subjects that run none of the code in which the sources could differ."""
        if self._compares_tools():
            return
        labels = " or ".join(each.label for each in self._environments)
        blind = {name: pair for name, pair in self._pairs.items() if not self._is_affected(*pair)}
        # A subject from a dependency is fine beside others, but not if no subject tests the
        # sources.
        is_idle = len(blind) == len(self._pairs)
        is_idle &= not any(each.is_installed for each in self._environments)
        for name, (old, new) in blind.items():
            for unit in (new.units[root] for root in new.use.roots):
                is_alone = is_idle and unit.top not in TOOLS and _is_shared(unit, old)
                if unit.top not in _OURS and (is_alone or self._is_user_code(unit, new)):
                    yield (
                        f"{name} takes nothing from {labels}. It comes from {unit.place}, "
                        f"{_SAME}. {_remedy(unit)}"
                    )

    def hidden_changes(self) -> Iterator[str]:
        """Messages for code that both sides ran from one copy, though the sources differ in it."""
        seen = set()
        for name, (old, new) in self._pairs.items() if self._has_two_trees else ():
            apart = [unit for unit in new.units.values() if not _is_shared(unit, old)]
            imported = {each for unit in apart for each in unit.imports}
            for unit in new.units.values():
                defines = unit.name in new.defining
                if unit in apart or unit.top in _OURS or (unit.name, defines) in seen:
                    continue
                seen.add((unit.name, defines))
                what: Path | str | None = self._trees.changed_copy(unit, defines)
                # Build outputs are not committed, so compare the files that they are built from.
                is_made = unit.is_native or (defines and unit.name in imported)
                is_made &= unit.is_native or not self._copies(unit, new)
                if not what and is_made and self._trees.has_changed_inputs(unit):
                    what = "the files that it may be built from"
                if what:
                    yield (
                        f"{name} runs {unit.place} on both sides, {_SAME}, though the sources "
                        f"differ in {what}. {_remedy(unit)}"
                    )

    def shadowed_code(self) -> Iterator[str]:
        """Messages for code that a side ran from elsewhere, though its source has a copy."""
        for side in self._sides:
            seen = set()
            for name, ran in side.ran.items():
                for unit in ran.units.values():
                    key = (unit.name, unit.name in ran.defining)
                    if key in seen or unit.top in _OURS or side.environment.holds(unit):
                        continue
                    seen.add(key)
                    if self._has_its_own(side.environment, unit, name, ran):
                        yield (
                            f"in {side.environment.label}, {name} runs {unit.place}, and not the "
                            f"source's own {unit.name}. {_remedy(unit)}"
                        )

    def _has_its_own(
        self, environment: Environment, unit: CodeUnit, name: str, ran: TracedCode
    ) -> bool:
        """Whether the source has its own version of a unit that was loaded from elsewhere."""
        if environment.is_installed and unit.name in environment.modules:
            return True
        if not (tree := environment.tree):
            return False
        if (twin := tree.counterpart(unit.place)) and twin != Path(unit.place):
            return differ(FileListing(twin), FileListing(Path(unit.place)))
        pair = self._pairs.get(name) if self._has_two_trees else None
        if pair and all(_is_shared(unit, each) for each in pair):
            return False  # `hidden_changes` knows whether it matters
        is_named = unit.name in ran.defining and not tree.project
        return is_named and any(
            p != Path(unit.place) for p in self._copies(unit, ran).get(tree, ())
        )

    def _compares_tools(self) -> bool:
        """Whether the sides differ in a tool, as in `diff torch==2.11 torch==2.13 mylib`.

        The subject is then meant to be the same copy on both sides.
        """
        packages = [each for each in self._environments if each.source.kind != "python"]
        if any(each.modules.intersection(TOOLS) for each in packages):
            return True
        if len(self._sides) == 1:
            return not self._trees.listings
        old, new = ({**s.surveyed["packages"], "": s.surveyed["python"]} for s in self._sides)
        return len(packages) < 2 and any(old.get(name) != new.get(name) for name in ("", *TOOLS))

    def _is_affected(self, old: TracedCode, new: TracedCode) -> bool:
        """Whether a difference between the sources could affect this subject."""
        if len(self._sides) == 1:
            return any(map(self._is_own, new.units.values()))
        if old.use.headers != new.use.headers or old.units.keys() != new.units.keys():
            return True
        return any(self._tells_apart(old.units[name], unit) for name, unit in new.units.items())

    def _tells_apart(self, old: CodeUnit, new: CodeUnit) -> bool:
        if old.place == new.place:
            return False
        if self._is_own(old) or self._is_own(new) or not old.package or old.version != new.version:
            return True
        # Two environments, each with a copy of one release.
        return old.top not in TOOLS and differ(
            FileListing(Path(old.place)), FileListing(Path(new.place))
        )

    def _is_own(self, unit: CodeUnit) -> bool:
        return any(each.holds(unit) for each in self._environments)

    def _is_user_code(self, unit: CodeUnit, ran: TracedCode) -> bool:
        """Whether the unit is the user's code, not a dependency that both sides may share."""
        folders = [Path.cwd(), *map(Path, self._environments[0].settings.path)]
        folders += [each.root for each in self._trees.listings.values()]
        place = unit.built_from if unit.package else unit.place
        is_near = place and any(Path(place).is_relative_to(each.resolve()) for each in folders)
        return bool(is_near or self._copies(unit, ran))

    def _copies(self, unit: CodeUnit, ran: TracedCode) -> dict[Tree, list[Path]]:
        return self._trees.copies(unit.name, unit.place, unit.name in ran.defining)


def _is_shared(unit: CodeUnit, other: TracedCode) -> bool:
    return unit.name in other.units and other.units[unit.name].place == unit.place
