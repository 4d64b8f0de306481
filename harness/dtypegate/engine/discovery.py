"""Choosing a package's subjects among the types found in it, and noting what is left out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from dtypegate.authoring import Finding, Status, SubjectSpec
from dtypegate.engine.pool import LoadError, Pool
from dtypegate.engine.walk import MOST_MODULES, Walk, walk_public
from dtypegate.model.dtype_names import is_dtype_class_name, number_types
from dtypegate.model.errors import UsageError
from dtypegate.model.target import is_identifier, is_private, last_name
from dtypegate.model.wording import count, listing
from dtypegate.registry import registry
from dtypegate.worker.discovery import FoundEnum
from dtypegate.worker.subjects.enums import nothing_in

_REASONS = {
    "no-values": "no value of it can be made without arguments. Name it, with --value EXPR",
    "factories": "a call without arguments gives nothing that compares by value. Name their type, "
    "with --value EXPR",
    "schema": "they look like the types of a schema, but none has a number type's name. Name one, "
    "with --value EXPR",
    "presets": "its instances look like settings, not like members. Name it to check it",
    "private": "it has the names of dtypes, but is in a private module. Name it to check it",
    "borrowed": "it belongs to another project. Name it to check it",
    "bare": "these are plain integers or classes, beside a dtype type. Name them to check them",
}


@dataclass(frozen=True)
class Discovered:
    #: The chosen targets, dtypes first, each with the other targets that name the same type.
    targets: Mapping[str, Sequence[str]] = field(default_factory=dict)
    notes: Sequence[Finding] = ()

    def notes_after(self, loaded: Collection[str]) -> list[Finding]:
        """The notes, plus one for the targets that then failed to load.

        Some modules import only after another one, which the walk may have imported first.
        """
        lost = [target for target in self.targets if target not in loaded]
        why = "it loads only after other modules have. Name it to see why"
        return [*self.notes, *([_note("does-not-load", lost, why)] if lost else [])]


def is_module(spec: SubjectSpec) -> bool:
    names = spec.target.split(".")
    return all(map(is_identifier, names)) and registry().kind_of(spec).name == "enum"


def discover(pool: Pool, spec: SubjectSpec) -> Discovered:
    """Walk a package and choose its subjects. Raises `LoadError` if it has none."""
    package = spec.target
    try:
        walk = walk_public(pool, package)
    except LoadError:
        raise
    except UsageError:
        return Discovered()  # loading it will report what is missing
    chosen = choose(walk, [package])
    notes = list(notes_on(walk, chosen))
    if not chosen:
        said = "".join(f"\n{note.message}" for note in notes)
        read = f" {count(len(walk.modules), 'module')} were read." if len(walk.modules) > 1 else ""
        raise LoadError(f"{nothing_in(package)}{read}{said}", "name")
    if len(walk.modules) > 1 and not any(names[0].is_dtype for names in chosen):
        message = (
            "none of the types found has the names of dtypes. If the package has a dtype type, "
            f"name it as {package}:Name, with --value EXPR if calls make its values"
        )
        notes.append(Finding(Status.SKIP, message, cause=f"no-dtype:{package}"))
    targets = {
        first.target: [each.target for each in others if each.is_offered]
        for first, *others in chosen
    }
    return Discovered(targets, notes)


def choose(walk: Walk, packages: Sequence[str]) -> list[list[FoundEnum]]:
    """Each type's names, the best first, with dtypes before other types.

    Types that are rejected are added to `walk.left_out`.
    """
    types = []
    for names in names_by_type(walk.enums, packages):
        best = names[0]
        if best.is_own or best.module in packages:
            types.append(names)
        elif best.is_dtype and best.is_offered:
            walk.left_out[best.target] = "borrowed"
    depths = [best.module.count(".") for best, *_ in types if best.is_dtype and not best.is_bare]
    for names in [names for names in types if names[0].is_bare and depths]:
        if names[0].family == "constants" or names[0].module.count(".") >= max(1, min(depths)):
            walk.left_out[names[0].target] = "bare"
            types.remove(names)
    firsts = [names[0] for names in types if names[0].family == "instances"]
    types = [names for names in types if not any(_covers(each, names[0]) for each in firsts)]
    return sorted(types, key=lambda names: _importance(names[0]))


def _covers(larger: FoundEnum, enum: FoundEnum) -> bool:
    """Whether `larger` makes `enum` redundant.

    It does if it is a base class with most of the members, or if both are bare and it has more.
    """
    if enum.family != "instances":
        return False
    if larger.origin in enum.bases:
        return 2 * len(enum.members.keys() & larger.members.keys()) > len(enum.members)
    return enum.is_bare and larger.is_bare and enum.members.keys() < larger.members.keys()


def _importance(enum: FoundEnum) -> tuple[object, ...]:
    if not enum.is_dtype:
        return 1, enum.module.count(".")
    is_named_so = is_dtype_class_name(last_name(enum.target))
    return 0, enum.module.count("."), not is_named_so, -len(number_types(enum.members))


def names_by_type(found: Iterable[FoundEnum], packages: Sequence[str]) -> list[list[FoundEnum]]:
    """Group the found names by type, with the name that users are meant to write first."""

    def preference(enum: FoundEnum) -> tuple[object, ...]:
        return (
            enum.module not in packages or enum.is_in_attribute,
            is_private(enum.module),
            enum.is_in_attribute,
            not enum.is_offered,
            -len(enum.members),
            enum.target.endswith("*"),
            enum.target.count("."),
            enum.target != enum.origin,
            enum.target,
        )

    names: dict[object, list[FoundEnum]] = defaultdict(list)
    for enum in found:
        same = names[enum.identity]
        # A module lists each type once, so a second match in it is a different type that looks
        # alike.
        if any(each.module == enum.module for each in same):
            same = names[enum.target]
        same.append(enum)
    return [sorted(each, key=preference) for each in names.values()]


def notes_on(
    walk: Walk, chosen: Sequence[Sequence[FoundEnum]], most_failures: int = 3
) -> Iterator[Finding]:
    """What was left out, why, and how to have it checked."""

    for enum, *_ in chosen:
        if enum.parametric:
            why = f"they need arguments. Name {enum.target}, with a --value EXPR for each"
            yield _note("parametric", enum.parametric, why)
        if enum.unsampled:
            why = f"no member is of these classes. Name {enum.target}, with a --value EXPR for each"
            yield _note("unsampled", enum.unsampled, why)
    for cause, why in _REASONS.items():
        if names := [name for name, reason in walk.left_out.items() if reason == cause]:
            yield _note(cause, names, why)
    failed = list(walk.failures)
    for name in failed[:most_failures]:
        yield _note("does-not-import", [name], walk.failures[name])
    if others := failed[most_failures:]:
        yield _note("does-not-import", others, "they do not import either. Name one to see why")
    if walk.unread:
        why = f"only {MOST_MODULES} modules are read. Name one, or let `dtypegate init` read all"
        yield _note("too-many-modules", walk.unread, why)


def _note(cause: str, names: Sequence[str], why: str) -> Finding:
    message = f"left out {listing(names)}: {why}"
    return Finding(Status.SKIP, message, members=names, cause=f"{cause}:{names[0]}")
