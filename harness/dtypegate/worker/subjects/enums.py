"""Loading the enum-like types that a spec names, each with its mirror and maps."""

from __future__ import annotations

import dataclasses

from dtypegate.model.errors import UsageError
from dtypegate.model.spec import SubjectSpec
from dtypegate.model.subjects import EnumSubject, Family, Reference
from dtypegate.model.target import Target
from dtypegate.worker.subjects.members import (
    build_members,
    constants_on,
    declared_members,
    instances_on,
)
from dtypegate.worker.subjects.pairing import Outline, counterparts
from dtypegate.worker.subjects.references import import_module, locate, resolve
from dtypegate.worker.subjects.scan import enum_names


def load_enums(spec: SubjectSpec) -> list[EnumSubject]:
    spec = dataclasses.replace(
        spec, header=tuple(map(locate, spec.header)), include=tuple(map(locate, spec.include))
    )
    subjects = _enums(spec.target, spec, "Subject")
    mirrors = _enums(spec.mirror, spec, "Mirror") if spec.mirror else []
    roundtrip = tuple(resolve(each, f"native_{i}") for i, each in enumerate(spec.roundtrip))
    maps = tuple(resolve(each, f"table_{i}") for i, each in enumerate(spec.maps))
    subjects = [
        dataclasses.replace(
            subject,
            name=subject.name if subject.discovered else spec.label,
            mirror=_mirror_of(subject, mirrors),
            roundtrip=roundtrip,
            maps=maps,
        )
        for subject in subjects
    ]
    if mirrors and not any(subject.mirror for subject in subjects):
        raise UsageError(
            f"nothing in {spec.target} pairs with {spec.mirror}. Name both types, as pkg.mod:Name."
        )
    return subjects


def _mirror_of(subject: EnumSubject, mirrors: list[EnumSubject]) -> EnumSubject | None:
    """Two named types pair outright. Scanned ones pair on their members, never by name alone."""
    if len(mirrors) == 1 and not subject.discovered and not mirrors[0].discovered:
        return mirrors[0]

    others = [each for each in mirrors if each.obj is not subject.obj]
    found = counterparts(subject, [Outline.of(each) for each in others])
    variants = {frozenset((m.name, m.value) for m in others[at].members) for at in found}
    return others[found[0]] if len(variants) == 1 else None


def _enums(text: str, spec: SubjectSpec, alias: str) -> list[EnumSubject]:
    target = Target.parse(text)
    if target.path:
        return [_enum(text, spec, alias)]
    names = enum_names(import_module(target.module))
    if not names:
        raise UsageError(
            f"{text} offers no enum-like type. Name a submodule, one type as {text}:Name, "
            f"constants as {text}:PREFIX_*, or a quantize function as {text}:function."
        )
    found = [_enum(f"{text}:{name}", spec, alias) for name in names]
    return [dataclasses.replace(subject, discovered=True) for subject in found]


def _enum(text: str, spec: SubjectSpec, alias: str) -> EnumSubject:
    target = Target.parse(text)
    *outer, last = target.path
    parent = resolve(f"{target.module}:{'.'.join(outer)}" if outer else target.module, alias)
    family: Family
    if target.is_prefix or (last.endswith("_") and not hasattr(parent.obj, last)):
        named = holder = parent
        family, found = "constants", constants_on(parent.obj, last)
    else:
        named = resolve(text, alias)
        holder, family, found = _members_of(named, parent)
    if not found:
        is_function = callable(named.obj) and not isinstance(named.obj, type)
        step = "A function has no mirror or header." if is_function else "Name an enum."
        raise UsageError(f"{text} has no members, so it is not an enum-like type. {step}")
    return EnumSubject(
        name=text,
        obj=named.obj,
        expr=named.expr,
        prelude=tuple(dict.fromkeys(named.prelude + holder.prelude)),
        spec=spec,
        family=family,
        members=build_members(holder, family, found),
    )


def _members_of(named: Reference, parent: Reference) -> tuple[Reference, Family, dict[str, object]]:
    """The members, with what holds them: the type itself, or the module that offers it."""
    if declared := declared_members(named.obj):
        return named, *declared
    if not isinstance(named.obj, type):
        return named, "constants", {}
    for holder in (named, parent):
        if found := instances_on(holder.obj, named.obj):
            return holder, "instances", found
    return named, "constants", constants_on(named.obj)
