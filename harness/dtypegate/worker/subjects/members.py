"""Finding the members of an enum-like type, however it was built."""

from __future__ import annotations

import enum
import operator
import unicodedata
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from dtypegate.model import limits
from dtypegate.model.errors import UsageError
from dtypegate.model.subjects import Family, Member, Reference
from dtypegate.model.target import is_identifier
from dtypegate.model.wording import show


@dataclass(frozen=True, eq=False)
class FactoryResult:
    """What the factory called `name` returned."""

    obj: Any
    name: str
    factory: Callable[[], Any]


def declared_members(obj: object) -> tuple[Family, dict[str, Any]] | None:
    """The members that a type lists itself, aliases included."""
    with suppress(Exception):
        if isinstance(obj, type):
            members = getattr(obj, "__members__", None)
            if isinstance(members, Mapping):
                return _family_of(obj), {str(name): each for name, each in members.items()}
        elif type(obj).__name__ == "EnumTypeWrapper":
            return "protobuf", {each.name: each.number for each in vars(obj)["DESCRIPTOR"].values}
    return None


def _family_of(cls: type) -> Family:
    if issubclass(cls, enum.Flag):
        return "flag"
    if issubclass(cls, enum.Enum):
        return "standard"
    return "pybind11" if "__entries" in vars(cls) else "registry"


def instances_on(holder: object, cls: type) -> dict[str, Any]:
    """The public attributes of a class or module that are instances of `cls`."""
    return {
        name: value
        for name, value in public_attributes(holder).items()
        if cls in type(value).__mro__
    }


def constants_on(holder: object, prefix: str = "") -> dict[str, Any]:
    """The integer attributes whose names start with `prefix`."""
    attributes = vars(holder) if prefix.startswith("_") else public_attributes(holder)
    return {
        name: value
        for name, value in attributes.items()
        if name.startswith(prefix) and issubclass(type(value), int) and type(value) is not bool
    }


def public_attributes(holder: object) -> dict[str, Any]:
    """In order of definition, with inherited and lazily made ones last."""
    found = {}
    own = getattr(holder, "__dict__", {})
    for name in dict.fromkeys([*own, *dir(holder), *(own.get("__all__") or ())]):
        if isinstance(name, str) and not name.startswith("_"):
            with suppress(Exception):
                found[name] = getattr(holder, name)
    return found


def build_members(
    holder: Reference, family: Family, found: Mapping[str, Any]
) -> tuple[Member, ...]:
    if len(found) > limits.MEMBERS:
        raise UsageError(
            f"{holder.name} has {len(found):,} members; the limit is {limits.MEMBERS:,}."
        )
    members = []
    for name, each in found.items():
        if isinstance(each, FactoryResult):
            obj, make, expr = each.obj, each.factory, f"{holder.expr}.{each.name}()"
        else:
            obj, make, expr = each, None, _expression(holder, family, name, each)
        value = integer_of(obj)
        members.append(
            Member(
                name=name,
                obj=obj,
                expr=expr,
                value=value,
                identity=_identity(obj, value),
                make=make,
            )
        )
    return tuple(members)


def integer_of(obj: Any) -> int | None:
    """The integer behind a member: itself, its `value`, or what it converts to."""
    if isinstance(obj, int):
        return int.__int__(obj)
    with suppress(Exception):
        if isinstance(obj.value, int):
            return int.__int__(obj.value)
    with suppress(Exception):
        return operator.index(obj)
    with suppress(Exception):
        if not isinstance(obj, float):
            return int(type(obj).__int__(obj))
    return None


def _identity(obj: object, value: int | None) -> Hashable:
    if isinstance(obj, enum.Enum):  # a binding may make each alias an object of its own
        return ("value", obj._value_) if type(obj._value_) is int else ("object", id(obj))
    if isinstance(obj, type):
        return ("object", id(obj))
    if value is not None:
        return ("value", value)
    state = getattr(obj, "__dict__", None)
    if not state and type(obj).__repr__ is object.__repr__:
        return ("object", id(obj))
    return ("state", show(obj), *map(show, (state or {}).items()))


def _expression(holder: Reference, family: Family, name: str, obj: object) -> str:
    with suppress(Exception):
        attribute = getattr(holder.obj, name)
        # Source text is normalized before lookup, so some identifiers cannot be written out.
        writable = is_identifier(name) and unicodedata.is_normalized("NFKC", name)
        if attribute is obj or (type(attribute) is type(obj) and family != "registry"):
            return f"{holder.expr}.{name}" if writable else f"getattr({holder.expr}, {name!r})"
    if family == "protobuf":
        return f"{holder.expr}.Value({name!r})"
    return f"{holder.expr}.__members__[{name!r}]"
