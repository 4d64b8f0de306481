"""The values that a binding's `.value` list gives its names."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from dtypegate.headers import HeaderEnum, HeaderError, read_enums
from dtypegate.headers.bindings import Binding, BoundValue, read_bindings
from dtypegate.headers.expressions import compute
from dtypegate.headers.model import enums_named
from dtypegate.model.errors import UsageError
from dtypegate.model.file_target import CXX, PROTOBUF, language_of
from dtypegate.model.spec import SubjectSpec
from dtypegate.model.wording import listing
from dtypegate.source_files.model import SourceEnum, Unresolved

_QUALIFIED_NAME = re.compile(r"(?:::)?((?:\w+::)*)(\w+)")


def bound_enums(path: Path, name: str, spec: SubjectSpec) -> list[SourceEnum]:
    """The file's bindings, or the binding called `name`.

    If the file has none and declares no such enum itself, this falls back to a binding in one of
    its includes, or to a binding of the C++ type called `name`.
    """
    if language_of(path) not in (CXX, None):
        return []
    try:
        bindings = read_bindings(str(path), include_dirs=spec.include, defines=spec.define)
    except HeaderError:
        return []  # It may be C. Any other error is reported when its enums are read.
    by_name = [each for each in bindings if each.name == name or not name]
    by_type = [each for each in bindings if f"::{each.spellings[-1]}".endswith(f"::{name}")]
    if not by_name and not by_type:
        return []
    seen = _enums_in([str(path)], spec)
    own = [each for each in by_name if Path(each.place.file) == path]
    declared = [each for each in seen if Path(each.file) == path]
    if not own and (enums_named(name, declared) if name else declared):
        return []
    bindings = own or by_name or by_type
    if name and len(bindings) > 1:
        places = listing(
            [f"{each.name} ({each.place.file}:{each.place.line})" for each in bindings]
        )
        raise UsageError(f"{name} is bound more than once: {places}. Name one of them.")
    headers = [each for each in spec.header if language_of(each) != PROTOBUF]
    # Prefer the enums that the file includes to those in the user's `header`.
    is_all_seen = all(enums_named(each.spellings[-1], seen) for each in bindings)
    named = [] if is_all_seen else _enums_in(headers, spec)
    return [
        _with_values(each, seen if enums_named(each.spellings[-1], seen) else named, spec)
        for each in bindings
    ]


def _enums_in(files: Sequence[str], spec: SubjectSpec) -> list[HeaderEnum]:
    enums = []
    for file in files:
        with suppress(HeaderError):  # The sync checks report a header that cannot be read.
            enums += read_enums(file, include_dirs=spec.include, defines=spec.define)
    return enums


def _with_values(binding: Binding, enums: Sequence[HeaderEnum], spec: SubjectSpec) -> SourceEnum:
    native, values = None, {}
    try:
        native = _bound_type(binding, enums, spec)
        values = _values(binding, native, spec)
    except (Unresolved, HeaderError) as reason:
        values = {each.name: Unresolved(str(reason)) for each in binding.values}
    return SourceEnum(
        name=binding.name,
        file=binding.place.file,
        line=binding.place.line,
        values=values,
        places={each.name: each.place for each in binding.values},
        problem=binding.problem,
        native=native,
        is_binding=True,
    )


def _bound_type(binding: Binding, enums: Sequence[HeaderEnum], spec: SubjectSpec) -> HeaderEnum:
    written = binding.spellings[-1]
    found = enums_named(written, enums)
    if len({(each.enumerators, each.values) for each in found}) > 1 and spec.enum:
        found = enums_named(spec.enum, found) or found
    if len({(each.enumerators, each.values) for each in found}) > 1:
        choices = listing([f"{each.name} ({each.location})" for each in found])
        raise Unresolved(f"{written} could be any of {choices}. Name one with --enum.")
    if not found:
        raise Unresolved(f"the enum {written} was not found. Name its header with --header.")
    return found[0]


def _values(binding: Binding, native: HeaderEnum, spec: SubjectSpec) -> dict[str, Any]:
    members = native.members
    values: dict[str, Any] = {}
    for each in binding.values:
        name = _enumerator(each, binding, native)
        values[each.name] = members[name] if name else None
    # A cast, or a constant such as at::kFloat.
    if others := [each for each in binding.values if values[each.name] is None]:
        written = [" ".join(each.words) for each in others]
        if len(binding.spellings) > 1:
            alias, meant = binding.spellings
            written = [" ".join(meant if w == alias else w for w in each.words) for each in others]
        found = compute([native.header], written, include_dirs=spec.include, defines=spec.define)
        for each, text, value in zip(others, written, found.values, strict=True):
            is_known = not isinstance(value, str)
            values[each.name] = value if is_known else Unresolved(f"it is `{text}`, and {value}")
    return values


def _enumerator(value: BoundValue, binding: Binding, native: HeaderEnum) -> str | None:
    """The enumerator that the expression names, if that is all it does."""
    found = _QUALIFIED_NAME.fullmatch("".join(value.words))
    if not found or found[2] not in native.enumerators:
        return None
    holders = [*(f"{each}::" for each in (*binding.spellings, *native.names)), native.qualifier]
    is_scoped = any(f"{each}::" == native.qualifier for each in native.names)
    if not found[1]:
        return None if is_scoped else found[2]
    return found[2] if any(f"::{each}".endswith(f"::{found[1]}") for each in holders) else None
