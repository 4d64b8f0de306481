"""Importing what a target names, together with the source text that does the same."""

from __future__ import annotations

import builtins
import importlib
import importlib.util
import itertools
import sys
from collections.abc import Iterable
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from dtypegate.model.errors import UsageError, unknown
from dtypegate.model.spec import PACKAGE_PATH
from dtypegate.model.subjects import Reference
from dtypegate.model.target import Target
from dtypegate.model.wording import describe

#: Folders that this worker put on `sys.path`; a repro has to add them too.
extra_paths: list[str] = []

# Repros keep lower-case and upper-case names, and these, for their own use.
_RESERVED = {"Holder", "Mirror", "Stranger", "Subject", *vars(builtins)}


class NoSuchModule(UsageError):
    """The module itself is not there, as opposed to one that it imports."""


def import_module(name: str) -> ModuleType:
    try:
        # A package that failed to import leaves its submodules behind, and those alone would load.
        for package in itertools.accumulate(name.split("."), "{}.{}".format):
            module = importlib.import_module(package)
        return module
    except SystemExit as stop:
        raise UsageError(
            f"importing {name} exits the interpreter (status {stop.code or 0!r}). "
            "Guard that code with `if __name__ == '__main__'`."
        ) from None
    except BaseException as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise NoSuchModule(_missing(str(error.name))) from None
        raise UsageError(
            f"importing {name} raises {describe(error)}. `python -c 'import {name}'` shows more."
        ) from None


def _missing(name: str) -> str:
    parent, _, last = name.rpartition(".")
    if last in getattr(sys.modules.get(parent), "__dict__", ()):
        return (
            f"there is no module named {name!r}, but {parent} has that attribute. Write it after "
            f"the colon, as in {parent}:{last} or {parent}:{last}.Name."
        )
    return (
        f"there is no module named {name!r}. Install it, give its folder with --path, or name the "
        "interpreter that has it with --python."
    )


def resolve(text: str, alias: str = "Subject") -> Reference:
    """The object that a target names; programs call it `alias` where its own name could clash."""
    target = Target.parse(text)
    module = import_module(target.module)
    prelude = _path_lines(module)
    if not target.path:
        # A single module's name could clash with a repro's variables, so it gets an alias.
        is_package = _is_reached_through_package(module, target.module)
        safe_name = "lib" if alias == "Subject" else f"{alias.lower()}_lib"
        local = target.module if is_package else safe_name
        prelude.append(f"import {target.module}" + ("" if is_package else f" as {local}"))
        return Reference(name=text, obj=module, expr=local, prelude=tuple(prelude))

    obj = _follow(module, target.path)
    head, *rest = target.path
    keeps_name = alias == "Subject" and head not in (head.lower(), head.upper(), *_RESERVED)
    local = head if keeps_name else alias
    prelude.append(f"from {target.module} import {head}" + ("" if keeps_name else f" as {alias}"))
    expr = ".".join((local, *rest))
    if target.arguments is not None:
        prelude += [f"from {target.module} import {name}" for name in target.argument_names]
        expr = f"{expr}({target.arguments})"
        names = {name: _follow(module, [name]) for name in target.argument_names}
        try:
            obj = eval(expr, {**names, local: _follow(module, [head])})
        except Exception as error:
            raise UsageError(f"{text} raises {describe(error)}") from None
    return Reference(name=text, obj=obj, expr=expr, prelude=tuple(prelude))


def _is_reached_through_package(module: ModuleType, name: str) -> bool:
    """Whether `import {name}` makes `name` an expression for it: an attribute may shadow it."""
    top, *rest = name.split(".")
    found = sys.modules.get(top)
    if not hasattr(found, "__path__"):
        return False
    for part in rest:
        found = getattr(found, part, None)
    return found is module


def _follow(module: ModuleType, path: Iterable[str]) -> Any:
    obj: Any = module
    for name in path:
        try:
            obj = getattr(obj, name)
        except AttributeError:
            public = [each for each in dir(obj) if not each.startswith("_")]
            raise unknown(
                f"name in {getattr(obj, '__name__', 'the target')}:", name, public
            ) from None
    return obj


def _path_lines(module: ModuleType) -> list[str]:
    top = sys.modules.get(module.__name__.partition(".")[0], module)
    places = list(getattr(top, "__path__", ())) or [getattr(top, "__file__", None) or ""]
    homes = {str(Path(place).parent) for place in places}
    if homes.isdisjoint(extra_paths):
        return []
    # A module in one of these folders may import from the others, but not from the working folder.
    needed = [path for path in extra_paths if path in homes or path != extra_paths[-1]]
    others = [path for path in sys.path if path not in extra_paths]
    if PathFinder.find_spec(top.__name__, others):  # a checkout, with a release installed too
        return [f"import sys; sys.path[:0] = {needed!r}"]
    return [f"import sys; sys.path += {needed!r}"]


def locate(path: str) -> str:
    """The real place of a path that may point into an installed package."""
    if not path.startswith(PACKAGE_PATH):
        return path
    package, _, rest = path.removeprefix(PACKAGE_PATH).partition("/")
    try:
        spec = importlib.util.find_spec(package)
    except (ImportError, ValueError):
        spec = None
    for folder in (spec and spec.submodule_search_locations) or ():
        if (found := Path(folder, rest)).exists():
            return str(found)
    raise UsageError(f"no installed package {package!r} holds {rest}. Install the one that does.")
