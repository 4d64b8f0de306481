"""From a header's path to its enums."""

from __future__ import annotations

import difflib
import os
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

from dtypegate.headers.compiler import CXX, C, Language
from dtypegate.headers.declarations import EnumDeclaration
from dtypegate.headers.evaluate import Values, evaluate_excerpts, evaluate_in_place, qualifier
from dtypegate.headers.excerpt import Excerpts
from dtypegate.headers.missing_includes import MissingIncludes
from dtypegate.headers.model import HeaderEnum, HeaderError, NoSuchEnum, enums_named
from dtypegate.headers.preprocess import (
    HeaderRequest,
    TranslationUnit,
    make_request,
    preprocess,
    scratch_folder,
)
from dtypegate.headers.proto import read_proto
from dtypegate.headers.scanner import scan
from dtypegate.model import limits
from dtypegate.model.file_target import PROTOBUF, language_of

_CXX_SUFFIXES = {".hpp", ".hh", ".hxx", ".h++", ".cuh", ".cu", ".cpp", ".cc", ".cxx"}
_IF_NOT_FOUND = " If it is under an #if or in another file, pass the -D or -I that it needs."


def read_enums(
    header: str | os.PathLike[str],
    *,
    include_dirs: Sequence[str | os.PathLike[str]] = (),
    defines: Sequence[str] = (),
) -> list[HeaderEnum]:
    """The enums of a header and its includes, system headers aside. Some may be unresolved."""
    request = make_request(header, include_dirs, defines)
    if language_of(header) == PROTOBUF:
        return read_proto(request)
    return _read(request, lambda reading: reading.own_enums)[0]


def read_enum(
    header: str | os.PathLike[str],
    name: str,
    *,
    include_dirs: Sequence[str | os.PathLike[str]] = (),
    defines: Sequence[str] = (),
) -> HeaderEnum:
    """The one enum that `name` means, with its values; raises HeaderError otherwise.

    `name` is a tag, a typedef or an alias, with as many of its scopes as make it unique. An enum
    that has no name goes by that of any of its enumerators.
    """
    request = make_request(header, include_dirs, defines)
    if language_of(header) == PROTOBUF:
        found = enums_named(name, enums := read_proto(request))
        known, advice = [enum.name for enum in enums], ""
    else:
        found, reading = _read(request, lambda reading: reading.named(name))
        known = [known for enum in reading.own_enums for known in enum.names]
        advice = _missing_note(reading.unit) + _IF_NOT_FOUND
    if not found:
        raise NoSuchEnum(_not_found(request.header, name, known, advice))
    if len(found) > 1:
        choices = ", ".join(f"::{enum.name} ({enum.location})" for enum in found)
        raise HeaderError(f"the name {name!r} is ambiguous in {header}. Use one of: {choices}.")
    found[0].members  # noqa: B018 - raises if the enum is unresolved
    return found[0]


class _Reading:
    """A header read as one language."""

    def __init__(self, unit: TranslationUnit, scratch: Path) -> None:
        self.scratch = scratch
        self.unit = unit
        self.declarations = scan(self.unit.tokens, cxx=unit.language is CXX)
        self.enums = [found for found in self.declarations if isinstance(found, EnumDeclaration)]
        for enum in self.enums:
            if (size := len(enum.enumerators)) > limits.MEMBERS:
                enum.problem = f"it has {size:,} members; the limit is {limits.MEMBERS:,}."
        places, system = self.unit.tokens.places, self.unit.tokens.system_files
        self.own_enums = [enum for enum in self.enums if places[enum.start].file not in system]

    @cached_property
    def excerpts(self) -> Excerpts:
        return Excerpts(self.unit.tokens, self.declarations)

    def named(self, name: str) -> list[EnumDeclaration]:
        return enums_named(name, self.own_enums) or enums_named(name, self.enums)

    def compile(self, enums: list[EnumDeclaration]) -> Values | None:
        return evaluate_in_place(self.unit, [e for e in enums if not e.problem], self.scratch)

    def finish(self, enums: list[EnumDeclaration], values: Values) -> list[HeaderEnum]:
        """Fill in, from excerpts, what compiling the whole header did not give."""
        missing = MissingIncludes(self.unit)
        effects = {}
        for enum in enums:
            if self.unit.missing and (effect := missing.effect_on(self.excerpts.needs(enum))):
                effects[enum] = effect
            problem = effects.get(enum) or enum.problem
            if not problem and enum not in values:
                problem = self.excerpts.obstacle(enum)
            if problem:
                values[enum] = problem
        left = [enum for enum in enums if enum not in values]
        values |= evaluate_excerpts(self.unit, self.excerpts, left, self.scratch)
        for enum in enums:
            if isinstance(reason := values[enum], str) and enum not in effects:
                values[enum] = reason + _missing_note(self.unit)
        return [self._describe(enum, values[enum]) for enum in enums]

    def _describe(self, enum: EnumDeclaration, values: tuple[int, ...] | str) -> HeaderEnum:
        unit = self.unit
        file, line = unit.tokens.places[enum.start]
        places = [unit.tokens.places[at] for at in enum.positions]
        strays = [f"-D{macro}=" for macro in enum.stray_macros]
        return HeaderEnum(
            names=tuple(enum.names),
            header=str(unit.header),
            file=file,
            line=line,
            enumerators=tuple(enum.enumerators),
            values=() if isinstance(values, str) else values,
            unresolved=values if isinstance(values, str) else None,
            qualifier=qualifier(enum, enum.scopes, unit.language),
            command=(*unit.compiler, *unit.language.options, *strays, *unit.options),
            missing_includes=tuple(unit.missing.values()),
            lines=tuple(place.line if place.file == file else line for place in places),
        )


def _read(
    request: HeaderRequest, select: Callable[[_Reading], list[EnumDeclaration]]
) -> tuple[list[HeaderEnum], _Reading]:
    """Read as the first language that compiles the whole header; if none does, use excerpts."""
    languages = [CXX] if request.header.suffix.lower() in _CXX_SUFFIXES else [CXX, C]
    readings: list[tuple[_Reading, list[EnumDeclaration]]] = []
    errors: dict[Language, HeaderError] = {}
    with scratch_folder() as scratch:
        for language in languages:
            # Once C++ has found enums, C is worth scanning only if it compiles.
            is_second_opinion = any(enums for _, enums in readings)
            try:
                unit = preprocess(request, language, scratch, must_compile=is_second_opinion)
            except HeaderError as error:
                errors[language] = error
                continue
            reading = _Reading(unit, scratch)
            enums = select(reading)
            # C sees fewer enums where the rest are under `#ifdef __cplusplus`.
            complete = all(len(enums) >= len(earlier) for _, earlier in readings)
            if enums and complete and (values := reading.compile(enums)) is not None:
                return reading.finish(enums, values), reading
            readings.append((reading, enums))
        if CXX in errors and not any(enums for _, enums in readings):
            raise errors[CXX]
        reading, enums = next((found for found in readings if found[1]), readings[0])
        return reading.finish(enums, {}), reading


def _not_found(header: Path, name: str, known: list[str], advice: str) -> str:
    last = name.rpartition("::")[2].lower()
    near = [found for found in known if found.rpartition("::")[2].lower() == last]
    near = near or difflib.get_close_matches(name, known)
    message = f"{header} defines no enum named {name!r}."
    if near:
        return f"{message} Did you mean {' or '.join(near[:3])}?"
    if known:
        message += f" It has {', '.join(known[:8])}{', ...' if len(known) > 8 else ''}."
    return message + advice


def _missing_note(unit: TranslationUnit) -> str:
    names = ", ".join(list(unit.missing.values())[:5])
    return f" Includes that were not found: {names}." if names else ""
