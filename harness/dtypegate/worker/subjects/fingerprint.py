"""Telling which enum types share an implementation, so that costly probes can run once."""

from __future__ import annotations

import bisect
import hashlib
import math
import sys
import types

from dtypegate.model.subjects import EnumSubject
from dtypegate.model.target import is_identifier

# Integers beyond these take other paths through compilers.
_VALUE_BOUNDS = (-(2**63), -(2**31), 0, 2**31, 2**32, 2**63, 2**64)
# From Python 3.13 on, a class statement adds these and the functional form does not.
_SOURCE_ATTRIBUTES = {"__firstlineno__", "__static_attributes__"}
# A library that imports one of these may have registered only some of its types with it.
_COMPILERS = ("numba", "torch._dynamo")
# The probes call these, and Python code in a shared base may treat each type in its own way.
_HOOKS = ("value", "__int__", "__index__", "__add__", "__mul__", "__gt__", "__getattribute__")
_DEEPEST = 8


def implementation_of(subject: EnumSubject) -> str | None:
    """A digest of everything but the members' names and numbers; None where it is not known."""
    cls = subject.obj
    is_listed = subject.family in ("standard", "flag", "pybind11", "registry")
    if subject.mirror or subject.spec.values or not is_listed:
        return None
    names = {member.name for member in subject.members} | _SOURCE_ATTRIBUTES
    objects = [member.obj for member in subject.members]
    values = [member.value for member in subject.members if member.value is not None]
    shapes = {_shape(getattr(obj, "_value_", None)) for obj in objects}
    if None in shapes:
        return None
    traits = (
        _place(type(cls)),
        [_place(base) for base in cls.__mro__[1:]],
        sorted(_trait(cls, name, each) for name, each in vars(cls).items() if name not in names),
        sorted(filter(None, shapes)),
        sorted(
            {(key, type(each).__name__) for obj in objects for key, each in _state(obj).items()}
        ),
        sorted(names & {name for owner in (type(cls), *cls.__mro__[1:]) for name in vars(owner)}),
        [(min(values) < bound, max(values) < bound) for bound in _VALUE_BOUNDS if values],
        len({id(obj) for obj in objects}) > len(subject.distinct),
        len(subject.distinct) > 1,
        any(isinstance(vars(cls).get(name), types.DynamicClassAttribute) for name in names),
        all(map(is_identifier, names)) and names.isdisjoint(("name", "value")),
        getattr(sys.modules.get(cls.__module__), cls.__qualname__, None) is cls,
    )
    return hashlib.sha256(repr(traits).encode()).hexdigest()[:16]


def is_bespoke(subject: EnumSubject) -> bool:
    """Whether this type may behave differently from others with the same implementation."""
    is_standard = subject.family in ("standard", "flag")
    may_be_registered = not is_standard and any(name in sys.modules for name in _COMPILERS)
    has_own_hooks = is_standard and any(_is_own_code(subject.obj, name) for name in _HOOKS)
    return may_be_registered or has_own_hooks or subject.has_own_operators


def _is_own_code(cls: type, name: str) -> bool:
    found = next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)
    function = getattr(found, "fget", found)
    return isinstance(function, types.FunctionType) and function.__module__ != "enum"


def _shape(value: object, depth: int = 0) -> str | None:
    """A value's type, in as much detail as compilers care about. None for an arbitrary object."""
    if value is None or type(value) in (bool, bytes):
        return type(value).__name__
    if type(value) is int:  # for a member's own value, the range of all members is used instead
        return f"int{bisect.bisect(_VALUE_BOUNDS, value)}" if depth else "int"
    if type(value) is float:
        return "float" if math.isfinite(value) else repr(value)
    if type(value) is str:
        return "ascii" if value.isascii() else "str"
    if type(value) is tuple and depth < _DEEPEST:
        parts = [_shape(each, depth + 1) for each in value]
        return None if None in parts else repr(parts)
    return None


def _state(obj: object) -> dict[str, object]:
    return {str(key): each for key, each in getattr(obj, "__dict__", {}).items()}


def _place(cls: type) -> tuple[str, str, int]:
    return cls.__module__, cls.__qualname__, id(cls)


def _trait(cls: type, name: str, attribute: object) -> tuple[str, str]:
    """A Python function's identity, a native one's signature, or a flag's value."""
    function = getattr(attribute, "__func__", None) or getattr(attribute, "fget", None) or attribute
    if isinstance(function, types.FunctionType):
        return name, str(id(function))
    if callable(function) and not isinstance(function, type):
        return name, str(function.__doc__).replace(cls.__qualname__, "")
    is_switch = attribute is None or type(attribute) is bool
    return name, str(attribute) if is_switch and name != "__doc__" else ""
