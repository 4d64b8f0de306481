"""Loading the enum-like types that a spec names, each with its mirror and maps."""

from __future__ import annotations

import dataclasses
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType

from dtypegate.model.errors import UsageError
from dtypegate.model.file_target import FileTarget
from dtypegate.model.spec import SubjectSpec
from dtypegate.model.subjects import EnumSubject, Family, Member, Reference
from dtypegate.model.target import Target
from dtypegate.model.wording import listing
from dtypegate.worker.subjects.dtypes import lineage
from dtypegate.worker.subjects.holders import held_by, members_on, modules_near, namespaces_in
from dtypegate.worker.subjects.members import build_members, constants_on, declared_members
from dtypegate.worker.subjects.ownership import is_internal
from dtypegate.worker.subjects.packages import distribution_of
from dtypegate.worker.subjects.pairing import Outline, counterparts
from dtypegate.worker.subjects.references import locate, resolve
from dtypegate.worker.subjects.scan import scan, unnamed_dtypes
from dtypegate.worker.subjects.values import make_value

_EXTRA = re.compile(r"""extra\s*==\s*["']([^"']*)""")


def load_enums(spec: SubjectSpec) -> list[EnumSubject]:
    spec = dataclasses.replace(
        spec, header=tuple(map(locate, spec.header)), include=tuple(map(locate, spec.include))
    )
    subjects = _enums(spec.target, spec, "Subject")
    # The sync suite reads a mirror or a map that is a file.
    mirror = None if FileTarget.of(spec.mirror, spec) else spec.mirror
    tables = [each for each in spec.maps if not FileTarget.of(each, spec)]
    mirrors = _enums(mirror, spec, "Mirror") if mirror else []
    roundtrip = tuple(resolve(each, f"native_{i}") for i, each in enumerate(spec.roundtrip))
    maps = tuple(resolve(each, f"table_{i}") for i, each in enumerate(tables))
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
    """The subject's mirror. Two named types always pair; discovered ones must share members."""
    if len(mirrors) == 1 and not subject.discovered and not mirrors[0].discovered:
        return mirrors[0]

    others = [each for each in mirrors if each.obj is not subject.obj]
    found = counterparts(subject, [Outline.of(each) for each in others])
    variants = {frozenset((m.name, m.value) for m in others[at].members) for at in found}
    return others[found[0]] if len(variants) == 1 else None


def _enums(text: str, spec: SubjectSpec, alias: str) -> list[EnumSubject]:
    target = Target.parse(text)
    is_subject = alias == "Subject"
    module = resolve(target.module, alias)
    values = [make_value(each, module) for each in spec.values if is_subject]
    if target.path:
        subjects = [_enum(text, spec, alias, may_be_empty=bool(values))]
    else:
        subjects = _discovered(module, spec.found if is_subject else (), spec, alias)
    subjects = _with_values(subjects, values, module) if values else subjects
    is_indirect = not target.path or any(member.make for member in subjects[0].members)
    is_outside_torch = is_indirect and _is_outside_torch(module.obj, subjects[0])
    return [dataclasses.replace(each, is_outside_torch=is_outside_torch) for each in subjects]


def _discovered(
    module: Reference, found: Sequence[str], spec: SubjectSpec, alias: str
) -> list[EnumSubject]:
    """Load the targets that a walk `found`, skipping failures; if none, the module's own types."""
    subjects, errors = [], []
    for name in found or [f"{module.name}:{name}" for name in scan(module.obj).names]:
        try:
            subject = _enum(name, spec, alias)
        except UsageError as error:
            errors.append(error)
            continue
        home, _, target = name.partition(":")
        internal = is_internal(home, target, module.name)
        subjects.append(dataclasses.replace(subject, discovered=True, is_internal=internal))
    if not subjects or (errors and not found):
        raise errors[0] if errors else UsageError(nothing_in(module.name))
    return subjects


def _is_outside_torch(module: ModuleType, first: EnumSubject) -> bool:
    home = sys.modules.get(first.name.partition(":")[0])  # a namespace package has no file
    file = getattr(module, "__file__", None) or getattr(home, "__file__", None)
    distribution = distribution_of(Path(file)) if file else None
    if distribution is None:
        return False
    # An extra such as `test` that needs torch does not mean that the library supports torch.
    extras = [(_EXTRA.findall(each), each) for each in distribution.requires or ()]
    names = [distribution.name, *(name for its, each in extras for name in its or [each])]
    return not any("torch" in name.lower() for name in names)


def nothing_in(module: str) -> str:
    return (
        f"{module} offers no enum-like type. Name one type as {module}:Name, with --value if calls "
        f"make its values; constants as {module}:PREFIX_*; or a quantize function as "
        f"{module}:function."
    )


def _with_values(
    subjects: list[EnumSubject], values: list[Member], module: Reference
) -> list[EnumSubject]:
    def is_of(subject: EnumSubject, value: Member) -> bool:
        # A factory, or a module or namespace with dtypes.
        if not isinstance(subject.obj, type) or held_by(subject.obj):
            return not subject.discovered
        return any(subject.obj is cls for cls in lineage(value.obj))

    for value in values:
        if not any(is_of(subject, value) for subject in subjects):
            names = listing([subject.name for subject in subjects], most=3)
            raise UsageError(
                f"the value {value.name} is of type {type(value.obj).__name__}, not of {names}. "
                "Name its type as the target."
            )
    extended = []
    for subject in subjects:
        own = [value for value in values if is_of(subject, value)]
        members = {member.name: member for member in (*own, *subject.members)}
        prelude = tuple(dict.fromkeys(subject.prelude + module.prelude))
        extended.append(
            dataclasses.replace(subject, members=tuple(members.values()), prelude=prelude)
        )
    return extended


def _enum(text: str, spec: SubjectSpec, alias: str, *, may_be_empty: bool = False) -> EnumSubject:
    target = Target.parse(text)
    *outer, last = target.path
    parent = resolve(f"{target.module}:{'.'.join(outer)}" if outer else target.module, alias)
    family: Family
    if not last:
        if not isinstance(parent.obj, ModuleType):
            raise UsageError(f"{parent.name} is not a module. Leave out the `.*`.")
        named = holder = parent
        family, found = unnamed_dtypes(parent.obj)
    elif target.is_prefix or (last.endswith("_") and not hasattr(parent.obj, last)):
        named = holder = parent
        family, found = "constants", constants_on(parent.obj, last)
    else:
        named = resolve(text, alias)
        holder, family, found = _members_of(named, parent, alias)
    if not found and not may_be_empty:
        step = "Name an enum, or make values of the type with --value."
        if isinstance(named.obj, ModuleType) and named is not parent:
            step = f"It is a module: name a type in it, as {text}.Name."
        elif callable(named.obj) and not isinstance(named.obj, type):
            step = "A function has no mirror or header."
        raise UsageError(f"{text} has no members, so it is not an enum-like type. {step}")
    return EnumSubject(
        name=text,
        obj=named.obj,
        expr=named.expr,
        prelude=tuple(dict.fromkeys(named.prelude + holder.prelude)),
        spec=spec,
        family=family if found else "instances",
        members=build_members(holder, family, found),
    )


def _members_of(
    named: Reference, parent: Reference, alias: str
) -> tuple[Reference, Family, dict[str, object]]:
    """The object that holds the members (the type, a namespace or a module), and the members."""
    if declared := declared_members(named.obj):
        return named, *declared
    if not isinstance(named.obj, type):
        return named, "instances", held_by(named.obj)
    held = held_by(named.obj)
    for holder in (named, parent):
        # A namespace class's single instance is not a member of it.
        if (found := members_on(holder.obj, named.obj)) and (len(found) > 1 or not held):
            return holder, "instances", found
    if constants := constants_on(named.obj):
        return named, "constants", constants
    if held:
        return named, "instances", held
    for name in _holders_near(named.obj, parent) if isinstance(parent.obj, ModuleType) else ():
        holder = resolve(name, f"{alias}_members")
        if found := members_on(holder.obj, named.obj):
            return holder, "instances", found
    return named, "constants", {}


def _holders_near(cls: type, module: Reference) -> Iterator[str]:
    yield from (f"{module.name}:{each}" for each in namespaces_in(module.obj))
    for name in modules_near(cls, module.obj):
        yield name
        yield from (f"{name}:{each}" for each in namespaces_in(sys.modules[name]))
