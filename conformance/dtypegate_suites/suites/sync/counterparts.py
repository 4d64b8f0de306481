"""Finding what a subject is compared with: its mirror, and its enum in the header."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from pathlib import Path

from dtypegate.authoring import (
    EnumSubject,
    Finding,
    HeaderEnum,
    HeaderError,
    Outline,
    Status,
    UsageError,
    counterparts,
    listing,
    read_enum,
    read_enums,
    subjects_of,
)
from dtypegate_suites.suites.sync.definitions import Definition, HeaderDefinition, PythonDefinition


def against_each_counterpart(
    subject: EnumSubject, compare: Callable[[EnumSubject, Definition], Iterator[Finding]]
) -> Iterator[Finding]:
    """A header that cannot be read is an error, and does not hide a fault in the mirror."""
    if subject.mirror:
        yield from compare(subject, PythonDefinition(subject.mirror))
    if not subject.spec.header:
        return
    try:
        enum = _header_enum(subject)
        definition = enum and HeaderDefinition(enum)
    except UsageError as error:
        yield Finding(Status.ERROR, str(error))
        return
    if not (enum and definition):
        yield Finding(Status.SKIP, f"no enum in {_files(subject)} has its members")
        return
    yield from compare(subject, definition)
    if enum.missing_includes:
        yield Finding(
            Status.PASS, f"read as empty, since not found: {listing(enum.missing_includes)}"
        )


def _header_enum(subject: EnumSubject) -> HeaderEnum | None:
    spec = subject.spec
    enums = _enums_of(subject)
    is_named = spec.enum and not subject.discovered
    tied = enums if is_named else [enums[at] for at in counterparts(subject, _outlines(enums))]
    if len({(enum.enumerators, enum.values) for enum in tied}) > 1:
        choices = listing([f"{enum.name} ({enum.location})" for enum in tied])
        raise UsageError(
            f"{subject.name} could be any of {choices}. "
            "Name the type as a target of its own, with one --header and a qualified --enum."
        )
    if tied:
        return tied[0]
    if subject.discovered and _any_type_in_module_pairs(subject, enums):
        return None
    known = listing([enum.name for enum in enums]) or "no enum"
    raise UsageError(
        f"nothing in {spec.target} has the members of an enum in {_files(subject)} "
        f"(found: {known}). Name the enum with --enum, or add --strip-prefix."
    )


def _files(subject: EnumSubject) -> str:
    return listing([Path(header).name for header in subject.spec.header])


def _any_type_in_module_pairs(subject: EnumSubject, enums: list[HeaderEnum]) -> bool:
    outlines = _outlines(enums)
    types = subjects_of(subject.spec.to_json()).values()
    return any(isinstance(each, EnumSubject) and counterparts(each, outlines) for each in types)


def _outlines(enums: list[HeaderEnum]) -> list[Outline]:
    return [Outline(enum.names, enum.enumerators) for enum in enums]


def _enums_of(subject: EnumSubject) -> list[HeaderEnum]:
    spec = subject.spec
    readings = [_read(header, spec.enum, spec.include, spec.define) for header in spec.header]
    errors = [reading for reading in readings if isinstance(reading, str)]
    enums = [enum for reading in readings if isinstance(reading, list) for enum in reading]
    # A named enum need be in only one of the headers.
    if errors and not (spec.enum and enums):
        raise UsageError(" ".join(errors))
    return enums


@functools.cache
def _read(
    header: str, name: str | None, include: tuple[str, ...], define: tuple[str, ...]
) -> list[HeaderEnum] | str:
    """The enums or the error, so that a module's types share one reading either way."""
    try:
        if name:
            return [read_enum(header, name, include_dirs=include, defines=define)]
        return read_enums(header, include_dirs=include, defines=define)
    except HeaderError as error:
        return str(error)
