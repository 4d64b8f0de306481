"""One step of a package scan: the enums that a module offers, and the modules below it."""

from __future__ import annotations

import dataclasses
import pkgutil
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from types import ModuleType
from typing import Any

from dtypegate.model.errors import UsageError
from dtypegate.model.spec import SubjectSpec
from dtypegate.model.subjects import EnumSubject
from dtypegate.model.target import is_identifier
from dtypegate.worker.subjects.enums import load_enums
from dtypegate.worker.subjects.packages import package_of
from dtypegate.worker.subjects.references import import_module
from dtypegate.worker.subjects.scan import enum_names

_BINDING_MARKS = ("__entries", "__nb_enum__", "__pybind11_native_enum__")


@dataclass(frozen=True, kw_only=True)
class FoundEnum:
    """An enum-like type under one of its names."""

    target: str
    #: The module that defines the type, and its name there.
    origin: str
    members: dict[str, int | None]
    family: str
    is_native: bool
    #: False for a type that the package only imports from another project.
    is_own: bool
    #: False where the module seems to import the type only for its own use.
    is_offered: bool

    @property
    def module(self) -> str:
        return self.target.partition(":")[0]

    @property
    def identity(self) -> tuple[object, ...]:
        """The same for every name of a type, in every process."""
        # Which instances count as members depends on the module that offers them.
        members = () if self.family == "instances" else tuple(sorted(self.members))
        return self.origin, self.family, self.is_native, members


def read_module(name: str, package: str) -> Iterator[Any]:
    """Yield the module's submodules, then each of its enums."""
    warnings.simplefilter("ignore")
    module = import_module(name)
    yield sorted(_submodules(name, module, package))
    for each in enum_names(module):
        with suppress(UsageError):
            (subject,) = load_enums(SubjectSpec(target=f"{name}:{each}"))
            if not _is_base_class(subject):
                yield dataclasses.asdict(_described(subject, module, package))


def _is_base_class(subject: EnumSubject) -> bool:
    """Of a few singletons, such as groups of settings, that each have a class of their own."""
    classes = {type(member.obj) for member in subject.members}
    return subject.family == "instances" and subject.obj not in classes


def _submodules(name: str, module: ModuleType, package: str) -> set[str]:
    # `vars`, because a lazy module answers to any attribute.
    folders = list(vars(module).get("__path__", ())) if module.__name__ == name else []
    children = {each.name for each in pkgutil.iter_modules(folders)}
    children |= {  # packages without an __init__.py
        file.parent.name for folder in folders for file in Path(folder).glob("*/*.py")
    }
    found = {f"{name}.{child}" for child in children if is_identifier(child)}
    # Native modules have submodules that are no files, and may lie beside their package.
    for each in list(vars(module).values()):
        if type(each) is ModuleType and sys.modules.get(other := each.__name__) is each:
            is_beside = "." not in other and _is_native(other) and _is_own(other, package)
            if is_beside or other.rpartition(".")[0] == name:
                found.add(other)
    return found


def _described(subject: EnumSubject, module: ModuleType, package: str) -> FoundEnum:
    obj, name = subject.obj, subject.name.partition(":")[2]
    if isinstance(obj, type):
        home, origin = str(obj.__module__), f"{obj.__module__}:{obj.__qualname__}"
    else:  # a protobuf wrapper
        home, origin = module.__name__, obj.DESCRIPTOR.full_name
    is_exported = name.partition(".")[0] in (vars(module).get("__all__") or ())
    return FoundEnum(
        target=subject.name,
        origin=origin,
        members={member.name: member.value for member in subject.members},
        family=subject.family,
        is_native=_is_native(home) or any(mark in vars(obj) for mark in _BINDING_MARKS),
        is_own=_is_own(home, package),
        is_offered=is_exported or f"{home}.".startswith(f"{module.__name__}."),
    )


def _file_of(name: str) -> str:
    """A module's file; for a submodule that has none, its parent's."""
    file = getattr(sys.modules.get(name), "__file__", None)
    return str(file or "") if file or "." not in name else _file_of(name.rpartition(".")[0])


def _is_native(name: str) -> bool:
    return _file_of(name).endswith(tuple(EXTENSION_SUFFIXES))


def _is_own(name: str, package: str) -> bool:
    """Whether the module is part of the package, or of the same project."""
    top, own_top = name.partition(".")[0], package.partition(".")[0]
    if top in (own_top, "enum", "builtins") or top not in sys.modules:
        return True  # the last three: the type does not say where it is from
    if top in sys.stdlib_module_names:
        return top == f"_{own_top}"
    if top.lstrip("_").startswith(f"{own_top}_") or top == f"_{own_top}":
        return True
    is_installed = any(part.endswith("-packages") for part in Path(_file_of(name)).parts)
    return package_of(name)[0] == package_of(package)[0] if is_installed else _is_native(name)
