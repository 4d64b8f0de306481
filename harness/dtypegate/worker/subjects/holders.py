"""Finding a type's members, on the type itself, in a namespace or on a module near it."""

from __future__ import annotations

import pkgutil
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from types import ModuleType
from typing import Any

from dtypegate.model.errors import UsageError
from dtypegate.worker.subjects.dtypes import dtypes_on, families, lineage, makes_numbers
from dtypegate.worker.subjects.members import declared_members, instances_on
from dtypegate.worker.subjects.references import import_module

_HOLDS_TYPES = re.compile(r"[a-z_]*types?")
_NAMESPACE = re.compile(r"(?i)(?!_)\w*types?")


def members_on(holder: object, cls: type) -> dict[str, Any]:
    """The members of `cls` on a class or module: its instances, and dtypes derived from it."""
    made = dtypes_on(holder).items()
    own = {name: each for name, each in made if any(cls is base for base in lineage(each))}
    if own and makes_numbers(cls) and all(isinstance(each, type) for each in own.values()):
        return own  # its instances, such as NumPy's `True_`, are numbers and not dtypes
    return {**own, **instances_on(holder, cls)}


def held_by(holder: object) -> dict[str, Any]:
    """The dtypes in a namespace class or object, as in `dtypes.int8`."""
    with suppress(Exception):  # a lazy object may raise at any touch
        if not isinstance(holder, ModuleType) and not declared_members(holder):
            family = next(iter(families(dtypes_on(holder))), {})
            classes = [cls for each in family.values() for cls in lineage(each)]
            if classes and not any(holder is cls for cls in classes):
                return family
    return {}


def namespaces_in(module: object) -> dict[str, dict[str, Any]]:
    """By name, the dtypes in each of a module's namespaces that are named like `dtypes`."""
    named = getattr(module, "__dict__", {}).items()
    held = {name: held_by(each) for name, each in list(named) if _NAMESPACE.fullmatch(str(name))}
    return {name: family for name, family in held.items() if family}


def modules_near(cls: type, module: ModuleType) -> Iterator[str]:
    """Other modules that may hold the members of `cls`, such as `numpy.dtypes`."""
    top = module.__name__.partition(".")[0]
    home = str(cls.__module__)
    names = [top, *([home] if home in sys.modules and home.partition(".")[0] == top else [])]
    children = pkgutil.iter_modules(list(vars(module).get("__path__", ())))
    names += [
        f"{module.__name__}.{each.name}"
        for each in children
        if _HOLDS_TYPES.fullmatch(each.name) and not each.name.startswith(("_", "test"))
    ]
    for name in dict.fromkeys(names):
        with suppress(UsageError):
            if import_module(name) is not module:
                yield name
