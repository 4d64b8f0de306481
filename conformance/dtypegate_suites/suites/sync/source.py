"""The kind of subject whose target is a file."""

from __future__ import annotations

import dataclasses

from dtypegate.authoring import (
    EnumSubject,
    FileTarget,
    Outline,
    SubjectKind,
    SubjectSpec,
    UsageError,
    counterparts,
    enums_in_file,
    locate,
    subjects_of,
)
from dtypegate_suites.enums.source import SOURCE, SourceSubject, native_holder, with_native_values
from dtypegate_suites.suites.sync.counterparts import definitions_of
from dtypegate_suites.suites.sync.definitions import Definition


def _load(spec: SubjectSpec) -> list[SourceSubject]:
    target = FileTarget.of(spec.target, spec)
    assert target
    spec = dataclasses.replace(
        spec, header=tuple(map(locate, spec.header)), include=tuple(map(locate, spec.include))
    )
    enums = enums_in_file(target, spec)
    if not enums:
        raise UsageError(f"{target.file} defines no enum. Name a class as {target.file}:Name.")
    if target.name and enums[0].problem:
        raise UsageError(f"{target.name} ({enums[0].location}) is unresolved: {enums[0].problem}")
    subjects = []
    for enum in enums:
        name = spec.label if target.name else f"{target.file}:{enum.name}"
        subject = SourceSubject.of(enum, name, spec, discovered=not target.name)
        subjects.append(_with_values(dataclasses.replace(subject, mirror=_mirror(subject))))
    return subjects


def _mirror(subject: SourceSubject) -> EnumSubject | None:
    """The mirror, if it is an imported type. A mirror in a file is read at comparison time."""
    spec = subject.spec
    if not spec.mirror or FileTarget.of(spec.mirror, spec):
        return None
    loaded = subjects_of(SubjectSpec(target=spec.mirror).to_json()).values()
    types = [each for each in loaded if isinstance(each, EnumSubject)]
    if len(types) == 1 and not subject.discovered and not types[0].discovered:
        return types[0]
    found = counterparts(subject, [Outline.of(each) for each in types])
    if len(found) != 1 and not subject.discovered:
        raise UsageError(f"no single type in {spec.mirror} pairs with {spec.target}. Name one.")
    return types[found[0]] if len(found) == 1 else None


def _with_values(subject: SourceSubject) -> SourceSubject:
    """Fill in values taken from a native enum, assuming that it is the first counterpart."""
    holder = native_holder(subject.source)
    native = next(definitions_of(subject), None) if holder else None
    if not isinstance(native, Definition):
        return subject
    note = f"its values come from {holder}, which is taken to be {native.label}"
    if not native.is_bound:
        note += "; to check its binding too, add --mirror FILE:NAME"
    enum = with_native_values(subject.source, native.values, subject.spec)
    kept = {"discovered": subject.discovered, "mirror": subject.mirror, "note": note}
    return SourceSubject.of(enum, subject.name, subject.spec, **kept)


KIND = SubjectKind(
    name=SOURCE,
    noun="a source file",
    recognises=lambda spec: FileTarget.of(spec.target, spec) is not None,
    load=_load,
    describe=lambda subject: {
        "family": "binding" if subject.source.is_binding else "source",
        "member_count": len(subject.members),
        "member_names": [member.name for member in subject.members],
        "place": (subject.source.file, subject.source.line),
        "has_mirror": subject.mirror is not None,
    },
    has_members=True,
)
