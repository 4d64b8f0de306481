"""Finding what a subject is compared with: its mirror, and its enum in the header."""

from __future__ import annotations

import fnmatch
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from dtypegate.authoring import (
    EnumSubject,
    FileTarget,
    Finding,
    Outline,
    SourceEnum,
    Status,
    SubjectSpec,
    UsageError,
    bound_enums,
    counterparts,
    enums_in_file,
    listing,
    read_enum,
    read_enums,
    subjects_of,
)
from dtypegate_suites.enums.source import SourceSubject, with_native_values
from dtypegate_suites.suites.sync.definitions import (
    Definition,
    HeaderDefinition,
    PythonDefinition,
    SourceDefinition,
    definition_of,
    includes_not_found,
)

_readings: dict[str, list[SourceEnum] | str] = {}


def against_each_counterpart(
    subject: EnumSubject, compare: Callable[[EnumSubject, Definition], Iterator[Finding]]
) -> Iterator[Finding]:
    """A header that cannot be read is an error, and does not hide a fault in the mirror."""
    for other in definitions_of(subject):
        if isinstance(other, Finding):
            yield other
            continue
        yield from compare(subject, other)
        if missing := other.missing_includes:
            yield includes_not_found(missing)


def definitions_of(subject: EnumSubject) -> Iterator[Definition | Finding]:
    """The mirror, then the header's enum. Yields a finding for one that cannot be found."""
    if isinstance(subject, SourceSubject) and (problem := subject.source.problem):
        yield Finding(Status.ERROR, f"{subject.source.name} is unresolved: {problem}")
        return
    for find in (_mirror, _header):
        try:
            if found := find(subject):
                yield found
        except UsageError as error:
            yield Finding(Status.ERROR, str(error))


def must_pair(name: str, spec: SubjectSpec) -> bool:
    return any(_matches(name, pattern) for pattern in spec.must_pair)


def unknown_must_pair(subject: EnumSubject) -> Iterator[Finding]:
    """Errors for `must_pair` patterns that match nothing, reported on the module's first type."""
    names = list(subjects_of(subject.spec.to_json())) if subject.spec.must_pair else []
    for pattern in subject.spec.must_pair if names[:1] == [subject.name] else ():
        if not any(_matches(name, pattern) for name in names):
            message = f"`must_pair` names {pattern}, but {subject.spec.target} has no such enum"
            yield Finding(Status.ERROR, message)


def _matches(name: str, pattern: str) -> bool:
    return any(fnmatch.fnmatchcase(each, pattern) for each in (name, name.partition(":")[2]))


def _mirror(subject: EnumSubject) -> Definition | Finding | None:
    spec = subject.spec
    if subject.mirror:
        return PythonDefinition(subject.mirror)
    if target := FileTarget.of(spec.mirror, spec):
        enums = _once(["mirror", spec.to_json()], lambda: enums_in_file(target, spec))
        return _paired(subject, enums, target.file, is_named=bool(target.name))
    if spec.mirror:
        return _unpaired(subject, f"no single type in {spec.mirror} has its members")
    if isinstance(subject, SourceSubject) and subject.source.is_python:
        # Python sees the enum through its binding, so prefer a binding found in the headers.
        bound = _bindings(spec, "" if subject.discovered else subject.source.name)
        is_like = bound and (not subject.discovered or counterparts(subject, [_outline(bound[0])]))
        return _defined(subject, bound[0]) if is_like else None
    return None


def _header(subject: EnumSubject) -> Definition | Finding | None:
    spec = subject.spec
    source = subject.source if isinstance(subject, SourceSubject) else None
    bound = source.native if source and source.is_binding else None
    if spec.header:
        enums = _header_enums(spec)
        if same := [e for e in enums if bound and (e.name, e.line) == (bound.name, bound.line)]:
            return _defined(subject, same[0])
        files = listing([Path(header).name for header in spec.header])
        return _paired(subject, enums, files, is_named=bool(spec.enum))
    if not (source and source.is_binding) or spec.mirror:
        return None
    if not bound:
        raise UsageError(
            f"the enum that {source.name} binds was not found. Add --header FILE, or -D MACRO if "
            "an #if hides it."
        )
    return HeaderDefinition(bound)


def _paired(
    subject: EnumSubject, enums: Sequence[SourceEnum], files: str, *, is_named: bool
) -> Definition | Finding:
    if isinstance(subject, SourceSubject):
        enums = _without_itself(subject.source, enums, is_named)
    outlines = [_outline(enum) for enum in enums]
    is_settled = is_named and not subject.discovered
    tied = enums if is_settled else [enums[at] for at in counterparts(subject, outlines)]
    if len({repr(enum.values) for enum in tied}) > 1:
        choices = listing([f"{enum.name} ({enum.location})" for enum in tied])
        raise UsageError(
            f"{subject.name} could be any of {choices}. "
            "Name the type as a target of its own, with one --header and a qualified --enum."
        )
    if tied:
        return _defined(subject, tied[0])
    if subject.discovered and _any_type_in_module_pairs(subject, outlines):
        return _unpaired(subject, f"no enum in {files} has its members")
    known = listing([enum.name for enum in enums]) or "no enum"
    raise UsageError(
        f"nothing in {subject.spec.target} has the members of an enum in {files} "
        f"(found: {known}). Name the enum with --enum, or add --strip-prefix."
    )


def _without_itself(
    own: SourceEnum, enums: Sequence[SourceEnum], is_named: bool
) -> list[SourceEnum]:
    """One header may hold both enums, and an enum always agrees with itself."""
    others = [
        each
        for each in enums
        if (each.name, each.line, each.is_binding) != (own.name, own.line, own.is_binding)
        or not Path(each.file).samefile(own.file)
    ]
    if is_named and not others:
        raise UsageError(f"{own.name} ({own.location}) would be compared with itself.")
    return others


def _defined(subject: EnumSubject, enum: SourceEnum) -> Definition:
    if enum.problem:
        raise UsageError(f"enum {enum.name} ({enum.location}) is unresolved: {enum.problem}")
    if enum.native and not enum.is_binding:
        return HeaderDefinition(enum.native)
    return SourceDefinition(with_native_values(enum, definition_of(subject).values, subject.spec))


def _unpaired(subject: EnumSubject, message: str) -> Finding:
    if must_pair(subject.name, subject.spec):
        return Finding(Status.ERROR, f"`must_pair` requires a counterpart, but {message}")
    return Finding(Status.SKIP, message)


def _any_type_in_module_pairs(subject: EnumSubject, outlines: list[Outline]) -> bool:
    types = subjects_of(subject.spec.to_json()).values()
    return any(isinstance(each, EnumSubject) and counterparts(each, outlines) for each in types)


def _outline(enum: SourceEnum) -> Outline:
    is_native = enum.native and not enum.is_binding
    return Outline(enum.native.names if enum.native and is_native else [enum.name], (*enum.values,))


def _bindings(spec: SubjectSpec, default: str = "") -> list[SourceEnum]:
    """The bindings, found in the headers, of the enum that the spec names."""
    name = (spec.enum or default).rpartition("::")[2]

    def read() -> list[SourceEnum]:
        return [each for header in spec.header for each in bound_enums(Path(header), name, spec)]

    return _once(["bindings", name, spec.to_json()], read) if name else []


def _header_enums(spec: SubjectSpec) -> list[SourceEnum]:
    def read(header: str) -> list[SourceEnum]:
        options: dict[str, Any] = {"include_dirs": spec.include, "defines": spec.define}
        if spec.enum:
            return [SourceEnum.of(read_enum(header, spec.enum, **options))]
        return list(map(SourceEnum.of, read_enums(header, **options)))

    enums, errors = [], []
    for header in spec.header:
        try:
            key = [header, spec.enum, spec.include, spec.define]
            enums += _once(key, lambda header=header: read(header))  # type: ignore[misc]
        except UsageError as error:
            errors.append(str(error))
    # A named enum need be in only one of the headers.
    if errors and not (spec.enum and enums):
        if bound := _bindings(spec):
            return bound
        raise UsageError(" ".join(errors))
    return enums


def _once(key: object, read: Callable[[], list[SourceEnum]]) -> list[SourceEnum]:
    """Cache a reading or its error, for all of a module's types and both checks."""
    if (text := json.dumps(key)) not in _readings:
        try:
            _readings[text] = read()
        except UsageError as error:
            _readings[text] = str(error)
    if isinstance(found := _readings[text], str):
        raise UsageError(found)
    return found
