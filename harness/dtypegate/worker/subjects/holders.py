"""Finding a type's members, on the type itself or on a module near it."""

from __future__ import annotations

import pkgutil
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from types import ModuleType
from typing import Any

from dtypegate.model.errors import UsageError
from dtypegate.worker.subjects.dtypes import dtypes_on, lineage, makes_numbers
from dtypegate.worker.subjects.members import instances_on
from dtypegate.worker.subjects.references import import_module

_HOLDS_TYPES = re.compile(r"[a-z_]*types?")


def members_on(holder: object, cls: type) -> dict[str, Any]:
    """The instances of `cls` that a class or module keeps, and the dtypes that it makes of it."""
    made = dtypes_on(holder).items()
    own = {name: each for name, each in made if any(cls is base for base in lineage(each))}
    if own and makes_numbers(cls) and all(isinstance(each, type) for each in own.values()):
        return own  # its instances, such as NumPy's `True_`, are numbers and not dtypes
    return {**own, **instances_on(holder, cls)}


def modules_near(cls: type, module: ModuleType) -> Iterator[str]:
    """Where else the members of a type that `module` offers may be, as in `numpy.dtypes`."""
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
