"""Finding every enum-like type that one module offers, and what only looks like one."""

from __future__ import annotations

import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import starmap
from types import ModuleType
from typing import Any

from dtypegate.model.dtype_names import (
    are_dtypes,
    is_container,
    is_dtype_class_name,
    number_types,
    read_name,
)
from dtypegate.model.subjects import Family
from dtypegate.model.target import is_identifier
from dtypegate.model.wording import show
from dtypegate.worker.subjects import dtypes
from dtypegate.worker.subjects.holders import members_on, modules_near, namespaces_in
from dtypegate.worker.subjects.members import (
    FactoryResult,
    constants_on,
    declared_members,
    instances_on,
    integer_of,
    public_attributes,
)
from dtypegate.worker.subjects.ownership import claims_builtins, is_own

_DEEPEST_NESTING = 3
# For a class that lists no members: how many instances make an enum rather than a few defaults.
_FEWEST_ON_A_CLASS = 2
_FEWEST_ON_A_MODULE = 3
_FEWEST_CONTAINERS = 2
_SETTINGS = re.compile(r"(Config(uration)?|Options?|Settings?|Param(eter)?s|Args|Recipe|Preset)$")


@dataclass
class ModuleScan:
    #: Dotted names, each type once; `*` for dtypes whose type has no name here.
    names: list[str] = field(default_factory=list)
    #: For each type that is left out, a key of the report's reasons.
    left_out: dict[str, str] = field(default_factory=dict)


def scan(module: ModuleType) -> ModuleScan:
    attributes = public_attributes(module)
    by_class: dict[int, dict[str, object]] = defaultdict(dict)
    for name, value in attributes.items():
        if not callable(value):
            for cls in type(value).__mro__:
                by_class[id(cls)][name] = value

    found, offered = ModuleScan(), dict(_offered(module, attributes))
    # Members already claimed by a dtype's type. Its bases and subclasses would only repeat them.
    covered: set[str] = set()
    named = dtypes.dtypes_on(module)
    families = [each for each in dtypes.families(named) if _is_own_family(each, module)]
    for family in families:
        if name := _name_of_type(family, module, offered):
            found.names.append(name)
            covered |= family.keys() | by_class[id(offered[name])].keys()
        elif "*" not in found.names:
            found.names.append("*")
    for holder, family in namespaces_in(module).items():
        is_new = not any(_are_alike(family, other) for other in families)
        if is_new and _is_own_family(family, module):
            families.append(family)
            found.names.append(_name_of_type(family, module, offered) or holder)
    # If most factories need a width, as `Int(8)` does, the few that need none reveal the type.
    placed = {name for family in dtypes.families(named) for name in family}
    for name, each in named.items():
        if (
            name not in placed
            and _makes_a_number_type(each)
            and _is_own_family({name: each}, module)
        ):
            is_new = not any(_are_alike({name: each}, other) for other in families)
            if is_new and (type_name := _name_of_type({name: each}, module, offered)):
                families.append({name: each})
                found.names.append(type_name)
    for name, each in dtypes.unused_factories(module, named).items():
        if is_own(str(getattr(each, "__module__", "")), module.__name__):
            found.left_out[name] = "factories"
    for name, obj in offered.items():
        kept = by_class[id(obj)]
        with suppress(Exception):  # a stand-in for a missing dependency raises at any touch
            is_covered = kept and kept.keys() <= covered and not declared_members(obj)
            if name in found.names or is_covered:
                continue
            if (verdict := _verdict(module, obj, kept)) == "enum":
                found.names.append(name)
            elif verdict:
                found.left_out[name] = verdict
    for name in () if families else _schema_types(module, offered):
        if name not in found.names:
            found.left_out[name] = "schema"
    if "*" not in found.names and dtypes.numbered_on(module):
        found.names += ["*"] if unnamed_dtypes(module)[0] == "constants" else []
    found.names.sort()
    return found


def _schema_types(module: ModuleType, offered: dict[str, Any]) -> list[str]:
    """Classes that look like a schema's types, recognised by containers such as `ListType`."""
    names = [
        name
        for name, obj in offered.items()
        if name.endswith("Type") and issubclass(type(obj), type)
        if _is_of_project(obj, module) and dtypes.compares_by_value(obj)
    ]
    return names if sum(map(is_container, names)) >= _FEWEST_CONTAINERS else []


def unnamed_dtypes(module: ModuleType) -> tuple[Family, dict[str, Any]]:
    """The members of `module:*`."""
    offered = dict(_offered(module, public_attributes(module)))
    for family in _own_families(module):
        if not _name_of_type(family, module, offered):
            return "instances", family
    numbers = dtypes.numbered_on(module)
    # An enum may put its members on the module too.
    return "constants", {name: each for name, each in numbers.items() if type(each) is int}


def _own_families(module: ModuleType) -> Iterator[dict[str, Any]]:
    families = dtypes.families(dtypes.dtypes_on(module))
    return (family for family in families if _is_own_family(family, module))


def _is_own_family(family: dict[str, Any], module: ModuleType) -> bool:
    objects = [each.obj if isinstance(each, FactoryResult) else each for each in family.values()]
    classes = [each if isinstance(each, type) else type(each) for each in objects]
    is_listed = any(declared_members(cls) or _holds_settings(cls) for cls in classes)
    homes = {str(cls.__module__) for cls in classes if not _is_builtin(cls)}
    return not is_listed and any(is_own(home, module.__name__) for home in homes)


def _makes_a_number_type(each: object) -> bool:
    """Whether a factory returns a number dtype, and not an expression whose `==` builds another."""
    with suppress(Exception):
        if isinstance(each, FactoryResult) and number_types([each.name]):
            return (each.obj == each.factory()) is True
    return False


def _is_builtin(cls: type) -> bool:
    return cls.__module__ == "builtins" and not claims_builtins(cls)


def _are_alike(family: dict[str, Any], other: dict[str, Any]) -> bool:
    return bool(dtypes.shared_classes([*family.values(), *other.values()]))


def _name_of_type(family: dict[str, Any], module: ModuleType, offered: dict[str, Any]) -> str:
    """The module's name for the class that all these dtypes share; empty if it has none."""
    names = {id(obj): name for name, obj in offered.items() if "." not in name}
    # Further up are mixins, and the base of all the library's objects.
    shared = [
        cls
        for place, cls in enumerate(dtypes.shared_classes(family.values()))
        if id(cls) in names and is_own(str(cls.__module__), module.__name__)
        if place == 0 or "type" in cls.__name__.lower()
    ]
    # The most general of them, so that every module gives one family the same name.
    shared.sort(key=lambda cls: (is_dtype_class_name(cls.__name__), "type" in cls.__name__.lower()))
    return names[id(shared[-1])] if shared else ""


def _offered(module: ModuleType, attributes: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each object once, under its outermost name, with what the package's classes hold."""
    seen: dict[int, object] = {}
    level = [(name, obj) for name, obj in attributes.items() if _is_offered(module, name, obj)]
    for _ in range(_DEEPEST_NESTING):
        nested = []
        for name, obj in _own_names_first(level):
            if id(obj) in seen or not all(map(is_identifier, name.split("."))):
                continue
            seen[id(obj)] = obj
            yield name, obj
            if isinstance(obj, type) and _is_of_project(obj, module):
                nested += [(f"{name}.{key}", each) for key, each in _inside(obj).items()]
        level = nested


def _is_of_project(cls: type, module: ModuleType) -> bool:
    """Generated code, such as protobuf's, may claim a module that does not exist."""
    home = str(cls.__module__)
    return home != "enum" and not _is_builtin(cls) and is_own(home, module.__name__)


def _inside(cls: type) -> dict[str, Any]:
    found = public_attributes(cls)
    with suppress(Exception):  # a protobuf message hides its nested types from `dir`
        descriptor = cls.DESCRIPTOR  # type: ignore[attr-defined]
        names = (*descriptor.enum_types_by_name, *descriptor.nested_types_by_name)
        found.update({name: getattr(cls, name) for name in names})
    return found


def _own_names_first(level: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
    """Sort so that a type with two names is found first under the one it was defined with."""
    return sorted(level, key=lambda item: not _is_defined_as(item[1], item[0]))


def _is_defined_as(obj: object, name: str) -> bool:
    return isinstance(obj, type) and obj.__qualname__ == name


def _is_offered(module: ModuleType, name: str, obj: object) -> bool:
    """False for a standard-library type that the module only imports."""
    if not isinstance(obj, type) or name in getattr(module, "__all__", ()):
        return True
    package = _package(obj)
    # `Enum("Name", ...)` may claim `enum` as its module.
    unplaced = claims_builtins(obj) or (package == "enum" and declared_members(obj) is not None)
    return unplaced or package == _package(module) or package not in sys.stdlib_module_names


def _verdict(module: ModuleType, obj: object, kept_on_module: dict[str, object]) -> str | None:
    """`enum`, the reason to leave out what looks like one, or None for anything else."""
    if declared := declared_members(obj):
        return "enum" if declared[1] else None
    if not isinstance(obj, type) or _is_builtin(obj):
        return None
    kept = instances_on(obj, obj)
    is_on_class = len(set(map(id, kept.values()))) >= _FEWEST_ON_A_CLASS
    if not is_on_class:
        # A protobuf message repeats the members of the enums in it.
        if not _is_of_project(obj, module) or hasattr(obj, "DESCRIPTOR"):
            return None
        if _has_dtypes(module, obj):
            return "enum"
        kept = kept_on_module
        if len(set(map(id, kept.values()))) < _FEWEST_ON_A_MODULE or obj.__hash__ is None:
            if are_dtypes(kept) and _holds_settings(obj):
                return "presets"
            return "no-values" if _may_be_dtype(obj) else None
    is_made_anew = is_on_class and any(getattr(obj, key) is not kept[key] for key in kept)
    if _holds_settings(obj) or (is_made_anew and not dtypes.compares_by_value(obj)):
        return "presets"
    if are_dtypes(kept) or any(starmap(_is_labelled, kept.items())):
        return "enum"
    if hasattr(obj, "__dataclass_fields__") or issubclass(obj, tuple):
        return "enum" if is_dtype_class_name(obj.__name__) else "presets"
    # Anything else is an ordinary class with a few presets, whose copies nobody compares.
    is_data = not any(callable(each) for one in kept.values() for each in _fields(one))
    return "enum" if is_on_class or (dtypes.compares_by_value(obj) and is_data) else None


def _holds_settings(cls: type) -> bool:
    """Whether the class holds settings, judging by its name or by being a mutable dataclass."""
    is_mutable = hasattr(cls, "__dataclass_fields__") and cls.__hash__ is None
    return bool(_SETTINGS.search(cls.__name__)) or (
        is_mutable and "type" not in cls.__name__.lower()
    )


def _has_dtypes(module: ModuleType, cls: type) -> bool:
    """Whether dtypes are on the class or, if it is named like a dtype, on a nearby module."""
    numbers = constants_on(cls)
    # Other classes have a few such constants among their own, or take them from a nested enum.
    is_table = cls.__name__.lower().endswith(("type", "types")) or all(map(read_name, numbers))
    if (is_table and are_dtypes(numbers)) or are_dtypes(members_on(cls, cls)):
        return True
    near = modules_near(cls, module) if _may_be_dtype(cls) else ()
    return any(are_dtypes(members_on(sys.modules[name], cls)) for name in near)


def _may_be_dtype(cls: type) -> bool:
    """Whether the class is named like a dtype, has no base that is, and compares by value."""
    names = [is_dtype_class_name(base.__name__) for base in cls.__mro__]
    return names[0] and not any(names[1:]) and dtypes.compares_by_value(cls)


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
