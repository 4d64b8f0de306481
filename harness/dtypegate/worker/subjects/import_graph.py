"""The import graph between the packages that this process has loaded, or would load."""

from __future__ import annotations

import ast
import functools
import importlib.util
import os
import sys
import types
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any

from dtypegate.model.origins import CodeUnit, CodeUse
from dtypegate.worker.subjects.packages import built_from, distribution_of, in_site_packages

_STANDARD_LIBRARY = Path(os.__file__).parent
_IMPORTING_CALLS = ("import_module", "__import__", "find_spec", "files")
# Limits the reading of unloaded files, since a large package may name all of its modules.
_MOST_UNLOADED_FILES = 50


class ImportGraph:
    def __init__(self, opaque: Collection[str]) -> None:
        self._opaque = opaque
        self._files: dict[str, Path] = {}
        #: By unit, its loaded modules.
        self._loaded: dict[str, list[str]] = defaultdict(list)
        for name in list(sys.modules):
            if isinstance(name, str) and _loaded_file(name) and (unit := self._unit_of(name)):
                self._loaded[unit].append(name)

    def locate(self, module: str) -> tuple[str, str] | None:
        """The module's real file (or its package's) and its unit. None for the standard library."""
        if not (unit := self._unit_of(module)):
            return None
        return os.path.realpath(_loaded_file(module) or self._files[unit]), unit

    def units_from(self, uses: Iterable[CodeUse]) -> dict[str, CodeUnit]:
        units: dict[str, CodeUnit] = {}
        waiting = [root for use in uses for root in use.roots]
        while waiting:
            if (name := waiting.pop()) not in units:
                units[name] = self._describe(name)
                waiting += units[name].imports
        return units

    def _unit_of(self, module: str) -> str | None:
        parts = module.split(".")
        for length in range(1, len(parts) + 1):  # past namespaces, which have no file
            name = ".".join(parts[:length])
            if file := _loaded_file(name) or _file_to_load(name):
                break
        else:
            return None
        if file.is_relative_to(_STANDARD_LIBRARY) and not in_site_packages(file):
            return None
        own = _loaded_file(module)
        # An editable install may keep a package's extension module in another place.
        if own and not own.is_relative_to(_place(file)):
            is_alias = _namespace(module).get("__name__") != module  # as in `six.moves`
            name, file = (name, file) if is_alias else (module, own)
        self._files[name] = file
        return name

    def _describe(self, name: str) -> CodeUnit:
        file, modules = self._files[name], self._loaded[name]
        files = [file, *filter(None, map(_loaded_file, modules))]
        distribution = distribution_of(file)
        imported = {each for each in self._loaded if each.startswith(f"{name}.")}
        if name.partition(".")[0] not in self._opaque:
            for module in modules:
                imported.update(map(home_of, list(_namespace(module).values())))
            # Lazy imports and imported numbers show only in the source. Installed packages are too
            # large to parse.
            if distribution is None:
                imported.update(_imports_of_unit(name, _place(file), files))
        return CodeUnit(
            name=name,
            place=str(_place(file.resolve()) if _is_package(file) else file.resolve()),
            package=distribution.name if distribution else None,
            version=distribution.version if distribution else None,
            built_from=built_from(distribution) if distribution else None,
            is_native=any(each.name.endswith(tuple(EXTENSION_SUFFIXES)) for each in files),
            imports=sorted({unit for each in imported if (unit := self._unit_of(each))} - {name}),
        )


def home_of(value: Any) -> str:
    """The name of the module that defines a value, found without triggering a lazy import."""
    kind = type(value)
    with suppress(Exception):
        if issubclass(kind, types.ModuleType):
            return str(object.__getattribute__(value, "__dict__")["__name__"])
        if kind is functools.partial:
            return home_of(value.func)
        is_named = issubclass(kind, type | types.FunctionType | types.BuiltinFunctionType)
        return str((value if is_named else kind).__module__)
    return "builtins"


def imports_in(tree: ast.AST, package: Sequence[str] = ()) -> Iterator[str]:
    """`package` is the dotted name, in parts, against which relative imports are read."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else ()
            module = ".".join(filter(None, (*base, node.module)))
            yield module
            yield from (f"{module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Call) and node.args and isinstance(node.args[0], ast.Constant):
            called = getattr(node.func, "attr", None) or getattr(node.func, "id", None)
            if called in _IMPORTING_CALLS:
                yield str(node.args[0].value)


def _imports_of_unit(name: str, place: Path, loaded: Sequence[Path]) -> Iterator[str]:
    """The imports in a unit's loaded files, and in the unloaded files of it that they import."""
    files = list(dict.fromkeys(loaded))
    most = len(files) + _MOST_UNLOADED_FILES
    for file in files:
        inside = file.parent.relative_to(place).parts if place in file.parents else None
        package = name.split(".")[:-1] if inside is None else [*name.split("."), *inside]
        for module in _imports_of(file, package):
            if not module.startswith(f"{name}."):
                yield module
            elif len(files) < most:
                stem = place.joinpath(*module.removeprefix(f"{name}.").split("."))
                choices = (stem / "__init__.py", Path(f"{stem}.py"))
                files += [each for each in filter(os.path.isfile, choices) if each not in files]


def _imports_of(file: Path, package: Sequence[str]) -> list[str]:
    if file.suffix == ".py":
        with suppress(OSError, SyntaxError, ValueError, RecursionError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return list(imports_in(ast.parse(file.read_bytes()), package))
    return []


def _namespace(module: str) -> dict[str, Any]:
    with suppress(Exception):  # not `getattr`, which wakes a lazy module
        return dict(object.__getattribute__(sys.modules[module], "__dict__"))
    return {}


def _loaded_file(module: str) -> Path | None:
    with suppress(Exception):
        file = object.__getattribute__(sys.modules[module], "__dict__")["__file__"]
        # torch gives some made-up modules the name of a file that is not there.
        return Path(file).absolute() if os.sep in file else None
    return None


@functools.cache
def _file_to_load(module: str) -> Path | None:
    parent = module.rpartition(".")[0]
    with suppress(Exception):
        # Looking in a package imports it, which does nothing only if it is a namespace.
        if not parent or ((outer := importlib.util.find_spec(parent)) and not outer.origin):
            spec = importlib.util.find_spec(module)
            if spec and spec.origin and spec.has_location:
                return Path(spec.origin).absolute()
    return None


def _is_package(file: Path) -> bool:
    return file.name.startswith("__init__.")


def _place(file: Path) -> Path:
    return file.parent if _is_package(file) else file
