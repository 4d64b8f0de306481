"""Reading a TOML table into a dataclass, with an error that names the key for any mistake."""

from __future__ import annotations

import dataclasses
import functools
import types
import typing
from collections.abc import Mapping
from typing import Any, Literal

from dtypegate.model.errors import UsageError, unknown

# Spellings that follow the command line's flags.
_ALIASES = {"suite": "suites", "I": "include", "D": "define", "o": "output", "version": "versions"}
_DESCRIPTIONS = {str: "a string", bool: "true or false", int: "a whole number", float: "a number"}
# Cached, because resolving the hints is the slowest part of reading a waiver.
_hints = functools.cache(typing.get_type_hints)


def read_table(table: object, cls: type, where: str) -> dict[str, Any]:
    """The table's values by field name, converted to the types that the fields declare."""
    if not isinstance(table, Mapping):
        raise UsageError(f"{where} must be a table, not {table!r}.")
    hints = _hints(cls)
    fields = {
        key.replace("_", "-"): each
        for each in dataclasses.fields(cls)
        if (key := each.metadata.get("key", each.name))
    }
    values = {}
    for given, value in table.items():
        key = given.replace("_", "-")
        key = _ALIASES[key] if _ALIASES.get(key) in fields else key
        if key not in fields:
            raise UsageError(f"{where}: {unknown('key', given, fields)}")
        if fields[key].name in values:
            raise UsageError(f"{where} sets {key} twice, under two spellings. Keep one.")
        values[fields[key].name] = _convert(value, hints[fields[key].name], f"{where}.{given}")
    for key, each in fields.items():
        is_required = each.default is each.default_factory  # both are MISSING
        if is_required and not str(values.get(each.name, "")).strip():
            raise UsageError(f"{where} needs a {key}.")
    return values


def _convert(value: Any, hint: Any, where: str) -> Any:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):  # `X | None`; TOML has no None
        return _convert(value, arguments[0], where)
    if origin is tuple:
        if not isinstance(value, (list, tuple)):
            return (_convert(value, arguments[0], where),)
        return tuple(_convert(v, arguments[0], f"{where}[{i}]") for i, v in enumerate(value))
    if origin is Mapping:
        if not isinstance(value, Mapping):
            raise UsageError(f"{where} must be a table, not {value!r}.")
        return {key: _convert(v, arguments[1], f"{where}.{key}") for key, v in value.items()}
    if origin is Literal:
        if value not in arguments:
            raise UsageError(f"{where}: {unknown('value', str(value), arguments)}")
        return value
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return hint(**read_table(value, hint, where))
    if hint is float and type(value) is int:
        return float(value)
    if hint is not Any and type(value) is not hint:
        raise UsageError(f"{where} must be {_DESCRIPTIONS[hint]}, not {value!r}.")
    return value
