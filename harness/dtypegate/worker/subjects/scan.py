"""Finding every enum-like type that a module offers."""

from __future__ import annotations

import inspect
import re
import sys
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from itertools import starmap
from types import ModuleType
from typing import Any

from dtypegate.model.target import is_identifier
from dtypegate.model.wording import show
from dtypegate.worker.subjects.members import (
    declared_members,
    instances_on,
    integer_of,
    public_attributes,
)

_DEEPEST_NESTING = 3
# Without a list of members, only numbers set an enum apart from a class with a default instance.
_FEWEST_ON_A_CLASS = 2
_FEWEST_ON_A_MODULE = 3


def enum_names(module: ModuleType) -> list[str]:
    """The dotted names of the module's enum-like types, each type once, outermost name first."""
    attributes = public_attributes(module)
    by_class: dict[int, dict[str, object]] = defaultdict(dict)
    for name, value in attributes.items():
        if not callable(value):
            for cls in type(value).__mro__:
                by_class[id(cls)][name] = value

    names: list[str] = []
    seen: dict[int, object] = {}
    level = [(name, obj) for name, obj in attributes.items() if _is_offered(module, name, obj)]
    for _ in range(_DEEPEST_NESTING):
        nested = []
        for name, obj in _own_names_first(level):
            if id(obj) in seen or not all(map(is_identifier, name.split("."))):
                continue
            seen[id(obj)] = obj
            if _is_enum(module, obj, by_class[id(obj)]):
                names.append(name)
            if isinstance(obj, type) and _package(obj) == _package(module):
                nested += [(f"{name}.{key}", each) for key, each in _inside(obj).items()]
        level = nested
    return sorted(names)


def _inside(cls: type) -> dict[str, Any]:
    found = public_attributes(cls)
    with suppress(Exception):  # a protobuf message hides its nested types from `dir`
        descriptor = cls.DESCRIPTOR  # type: ignore[attr-defined]
        names = (*descriptor.enum_types_by_name, *descriptor.nested_types_by_name)
        found.update({name: getattr(cls, name) for name in names})
    return found


def _own_names_first(level: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
    """So that a type with two names goes by the one it was defined with."""
    return sorted(level, key=lambda item: not _goes_by(item[1], item[0]))


def _goes_by(obj: object, name: str) -> bool:
    return isinstance(obj, type) and obj.__qualname__ == name


def _is_offered(module: ModuleType, name: str, obj: object) -> bool:
    """A standard-library type that the module merely imports is not the module's to answer for."""
    if not isinstance(obj, type) or name in getattr(module, "__all__", ()):
        return True
    package = _package(obj)
    # `Enum("Name", ...)` and C types without a dotted name claim these two as their module.
    unplaced = package in ("enum", "builtins") and declared_members(obj) is not None
    return unplaced or package == _package(module) or package not in sys.stdlib_module_names


def _is_enum(module: ModuleType, obj: object, kept_on_module: dict[str, object]) -> bool:
    if declared := declared_members(obj):
        return bool(declared[1])
    if not isinstance(obj, type) or obj.__module__ == "builtins":
        return False
    if len({id(each) for each in instances_on(obj, obj).values()}) >= _FEWEST_ON_A_CLASS:
        return True
    if len(set(map(id, kept_on_module.values()))) < _FEWEST_ON_A_MODULE:
        return False
    if _package(obj) != _package(module) or obj.__hash__ is None:
        return False
    if any(starmap(_is_labelled, kept_on_module.items())):
        return True
    # Anything else is an ordinary class with a few presets, whose copies nobody compares.
    compares_by_value = inspect.getattr_static(obj, "__eq__") is not vars(object)["__eq__"]
    is_data = not any(callable(each) for kept in kept_on_module.values() for each in _fields(kept))
    return compares_by_value and is_data


def _is_labelled(name: str, obj: object) -> bool:
    """Whether the object knows its number or its name."""
    with suppress(Exception):
        if integer_of(obj) is not None or hasattr(obj, "name") or hasattr(obj, "value"):
            return True
    texts = [each for each in _fields(obj) if isinstance(each, str)]
    texts.append(show(obj).replace(type(obj).__name__, ""))
    return any(name.casefold() in re.split(r"\W", text.casefold()) for text in texts)


def _fields(obj: object) -> Iterable[object]:
    return obj if isinstance(obj, tuple) else getattr(obj, "__dict__", {}).values()


def _package(obj: type | ModuleType) -> str:
    name = obj.__name__ if isinstance(obj, ModuleType) else str(obj.__module__)
    return name.partition(".")[0]
