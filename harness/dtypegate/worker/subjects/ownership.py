"""Whether a module is native, and whether it belongs to the project that is being searched."""

from __future__ import annotations

import builtins
import functools
import sys
import types
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

from dtypegate.worker.subjects.packages import distribution_of, in_site_packages, package_of

_BUILTIN_TYPES = {
    id(each) for module in (builtins, types) for each in vars(module).values() if type(each) is type
}


def claims_builtins(cls: type) -> bool:
    """Whether a library's class claims to be in `builtins`, as a C or Rust type may."""
    is_builtin = id(cls) in _BUILTIN_TYPES or cls.__name__ == "PyCapsule"
    return cls.__module__ == "builtins" and not is_builtin


def offers(module: types.ModuleType, name: str) -> bool:
    """Whether the module exports the name, rather than importing it for its own use."""
    outer = name.partition(".")[0]
    home = getattr(getattr(module, outer, None), "__module__", module.__name__)
    is_exported = outer in (vars(module).get("__all__") or ())
    return is_exported or f"{home}.".startswith(f"{module.__name__}.")


def is_internal(name: str, target: str, package: str) -> bool:
    """Whether the type is only in a Python package's extension, or is imported for internal use."""
    module = sys.modules.get(name)
    is_python = _file_of(package).endswith(".py")
    if name == package or not is_python or not isinstance(module, types.ModuleType):
        return False
    return is_native(name) or not ("__path__" in vars(module) or offers(module, target))


def _file_of(name: str) -> str:
    """A module's file; for a submodule that has none, its parent's."""
    file = getattr(sys.modules.get(name), "__file__", None)
    return str(file or "") if file or "." not in name else _file_of(name.rpartition(".")[0])


def is_native(name: str) -> bool:
    return _file_of(name).endswith(tuple(EXTENSION_SUFFIXES))


def is_own(name: str, package: str) -> bool:
    """Whether the module is part of the package, or of the same project."""
    top, own_top = name.partition(".")[0], package.partition(".")[0]
    if top in (own_top, "enum", "builtins") or top not in sys.modules:
        return True  # in the last three cases, the type's real module is unknown
    if top in sys.stdlib_module_names:
        return top == f"_{own_top}"
    if top.lstrip("_").startswith(f"{own_top}_") or top == f"_{own_top}":
        return True
    if _is_installed(_file_of(name)):
        return package_of(name)[0] == package_of(package)[0]
    return is_native(name)


@functools.cache
def _is_installed(file: str) -> bool:
    """Whether a distribution installed the file, in `site-packages` or with `pip --target`."""
    return in_site_packages(Path(file)) or distribution_of(Path(file)) is not None
