"""Finding dtypes that no enum lists (instances, factories and classes) by their names.

Only `_made_by` calls the library's code. It passes no arguments, and calls only a callable that is
named like a dtype and has such siblings.
"""

from __future__ import annotations

import inspect
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from dtypegate.model.dtype_names import (
    are_dtypes,
    is_container,
    is_dtype_alone,
    is_dtype_class_name,
    number_types,
    read_name,
)
from dtypegate.worker.subjects.members import FactoryResult, constants_on, public_attributes
from dtypegate.worker.subjects.ownership import claims_builtins

# An instance of such a class is a number or an array, so the class itself is the dtype.
_NUMBER_METHODS = ("__float__", "__index__", "__complex__", "__array__", "__add__")
_NOT_A_TAG = re.compile(r"(?i)max|min|size|bits|bytes|eps|mask|bias|shift")
_NO_BASE = ("builtins", "abc", "typing", "types", "functools", "enum")


def dtypes_on(holder: object) -> dict[str, Any]:
    """The attributes of a module or class that are named like dtypes, with factories called."""
    named = {name: each for name, each in public_attributes(holder).items() if read_name(name)}
    found = {name: each for name, each in named.items() if _is_instance(each)}
    callables = {
        name: each
        for name, each in named.items()
        if name not in found and callable(each) and is_dtype_alone(name)
    }
    for name, each in callables.items() if are_dtypes(callables) else ():
        if issubclass(type(each), type):
            found.update(_of_class(name, each))
        elif made := _made_by(name, each):
            found[name] = made
    return found


def unused_factories(holder: object, found: Mapping[str, Any]) -> dict[str, Any]:
    """The functions named like dtypes, if none of them gave a value in `found`."""
    functions = {
        name: each
        for name, each in public_attributes(holder).items()
        if is_dtype_alone(name) and inspect.isroutine(each)
    }
    return functions if are_dtypes(functions) and functions.keys().isdisjoint(found) else {}


def _is_of_a_library(cls: type) -> bool:
    return cls.__module__ not in _NO_BASE or claims_builtins(cls)


def _is_instance(obj: object) -> bool:
    with suppress(Exception):  # a lazy object may raise at any touch
        if not isinstance(obj, type) and _is_of_a_library(type(obj)):
            # A compiled or wrapped function need not look like one to `inspect`.
            return not (callable(obj) and (inspect.isroutine(obj) or hasattr(obj, "__qualname__")))
    return False


def _of_class(name: str, cls: type) -> dict[str, Any]:
    """The dtypes that a class gives: itself, its instance or both, by how each compares."""
    if makes_numbers(cls) or not compares_by_value(cls):
        return {name: cls}
    if not (made := _made_by(name, cls)):
        return {}
    # A class with parameters stands for any of its instances, so it is no single dtype.
    if compares_by_value(type(cls)) and not _parameters(cls):
        return {name: cls, f"{name}()": made}
    return {name: made}


def makes_numbers(cls: type) -> bool:
    return any(method in vars(base) for base in cls.__mro__ for method in _NUMBER_METHODS)


def compares_by_value(cls: type) -> bool:
    return any("__eq__" in vars(base) for base in cls.__mro__[:-1])


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    with suppress(Exception):  # native code may have no signature
        return list(inspect.signature(function).parameters.values())
    return []


def required_parameters(function: Callable[..., Any]) -> list[str]:
    return [
        each.name
        for each in _parameters(function)
        if each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]


def _made_by(name: str, factory: Callable[[], Any]) -> FactoryResult | None:
    """Call the factory. None unless it returns a singleton, or an object that compares by value."""
    if not required_parameters(factory):
        with suppress(Exception):
            obj = factory()
            is_dtype = isinstance(obj, type) or _is_instance(obj)
            if is_dtype and (compares_by_value(type(obj)) or factory() is obj):
                return FactoryResult(obj, name, factory)
    return None


def parametric_on(holder: object) -> list[str]:
    """The names of the dtype factories that need arguments, such as a list of something."""
    made = dtypes_on(holder)
    # Native functions have no signature, so go by case: beside `Bool`, `i8` is not a factory.
    cases = {name[0].isupper() for name in made}
    return [
        name
        for name, each in public_attributes(holder).items()
        if (is_container(name) or is_dtype_alone(name)) and callable(each)
        if name != "array" and not _is_instance(each)
        if required_parameters(each)
        or (name not in made and name[0].isupper() in cases and not _has_signature(each))
    ]


def _has_signature(function: Callable[..., Any]) -> bool:
    with suppress(Exception):
        inspect.signature(function)
        return True
    return False


def lineage(dtype: object) -> list[type]:
    """The library's classes that a dtype is an instance or a subclass of, nearest first."""
    obj = dtype.obj if isinstance(dtype, FactoryResult) else dtype
    classes = [*obj.__mro__[1:], *type(obj).__mro__] if isinstance(obj, type) else type(obj).__mro__
    return [cls for cls in classes if _is_of_a_library(cls)]


def families(found: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Group the dtypes by a common class, largest group first.

    Groups too small to count are dropped.
    """
    groups: dict[tuple[int, str], dict[str, Any]] = defaultdict(dict)
    for name, dtype in found.items():
        for cls in lineage(dtype) or [object]:
            groups[id(cls), cls.__name__][name] = dtype

    def rank(key: tuple[int, str]) -> tuple[object, ...]:
        """Number types count first, so that a library-wide base class does not win by size."""
        return len(number_types(groups[key])), is_dtype_class_name(key[1]), len(groups[key])

    largest: list[dict[str, Any]] = []
    for group in (groups[key] for key in sorted(groups, key=rank, reverse=True)):
        if are_dtypes(group) and all(group.keys().isdisjoint(other) for other in largest):
            largest.append(group)
    return largest


def shared_classes(dtypes: Iterable[Any]) -> list[type]:
    """The classes in the lineage of every dtype, nearest first."""
    first, *others = map(lineage, dtypes)
    return [cls for cls in first if all(any(cls is each for each in other) for other in others)]


def numbered_on(holder: object) -> dict[str, int]:
    """The integer constants with the names of dtypes, under the shortest prefix that has some."""
    groups: dict[str, dict[str, int]] = defaultdict(dict)
    for name, value in constants_on(holder).items():
        if (read := read_name(name)) and not _NOT_A_TAG.search(read.prefix):
            groups[read.prefix][name] = value
    prefixes = sorted((each for each in groups if are_dtypes(groups[each])), key=len)
    return groups[prefixes[0]] if prefixes else {}
