"""One step of a package's walk: the types that a module offers, and the modules below it."""

from __future__ import annotations

import dataclasses
import pkgutil
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from dtypegate.model.dtype_names import are_dtypes, is_dtype_class_name
from dtypegate.model.errors import UsageError
from dtypegate.model.spec import SubjectSpec
from dtypegate.model.subjects import EnumSubject
from dtypegate.model.target import is_identifier, is_private
from dtypegate.worker.subjects.dtypes import parametric_on, shared_classes
from dtypegate.worker.subjects.enums import load_enums
from dtypegate.worker.subjects.holders import held_by
from dtypegate.worker.subjects.members import public_attributes
from dtypegate.worker.subjects.ownership import is_native, is_own, offers
from dtypegate.worker.subjects.quantize_functions import quantize_functions
from dtypegate.worker.subjects.references import import_module
from dtypegate.worker.subjects.scan import scan

_BINDING_MARKS = ("__entries", "__nb_enum__", "__pybind11_native_enum__")
# Importing these would run a program, or find types that are not the library's.
_NOT_LIBRARY = re.compile(
    r"__\w+__|_*(testing|conftest|setup|fuzz|scripts|bin|docs|train|vendor(ed)?|third_party)"
    r"|(\w*_)?(test|example|demo|benchmark)s?|_*(tests?|example|demo|bench(mark)?)_\w*"
)
_DEEPEST_PACKAGE = 12  # a link can make a loop of folders
_DEEPEST_ATTRIBUTE = 3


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
    #: It lies in a private module that `module` offers as an attribute, as in `pkg:types.Name`.
    is_in_attribute: bool = False
    is_dtype: bool = False
    #: Its members are plain integers or classes, related only by their names.
    is_bare: bool = False
    #: The origins of its base classes.
    bases: list[str] = dataclasses.field(default_factory=list)
    #: The factories beside it that need arguments.
    parametric: list[str] = dataclasses.field(default_factory=list)
    #: If each dtype is its own class: the sibling classes that no member represents.
    unsampled: list[str] = dataclasses.field(default_factory=list)

    @property
    def module(self) -> str:
        return self.target.partition(":")[0]

    @property
    def identity(self) -> tuple[object, ...]:
        """The same for every name of a type, in every process."""
        # Which instances count as members depends on the module that offers them.
        members = () if self.family == "instances" else tuple(sorted(self.members))
        return self.origin, self.family, self.is_native, members


@dataclass
class _Types:
    """What one module offers, by target."""

    enums: list[FoundEnum] = dataclasses.field(default_factory=list)
    left_out: dict[str, str] = dataclasses.field(default_factory=dict)
    failures: dict[str, str] = dataclasses.field(default_factory=dict)

    def read(self, module: ModuleType, prefix: str, package: str) -> None:
        """Add a module's types. `prefix` starts their targets: `pkg:`, or `pkg:attribute.`."""
        found, is_top = scan(module), prefix == f"{package}:"
        known = {each.identity for each in self.enums}
        for name in found.names:
            try:
                (subject,) = load_enums(SubjectSpec(target=prefix + name))
            except UsageError as error:
                self.failures[prefix + name] = str(error)
                continue
            described = _described(subject, module, name, package)
            if not is_top and not described.is_dtype and _are_presets(subject):
                found.left_out[name] = "presets"
            elif described.identity not in known:
                self.enums.append(described)
        for name, reason in found.left_out.items():
            if is_top or offers(module, name):
                self.left_out[prefix + name] = reason


def read_module(name: str, package: str) -> dict[str, Any]:
    """What one module offers, as JSON data.

    For the package itself, `modules` lists every module below it, and `loaded` those that importing
    it has loaded.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a scan touches deprecated names too
        module = import_module(name)
        types = _Types()
        inner = {} if is_private(name, package) else _modules_as_attributes(module, package)
        for path, each in {"": module, **inner}.items():
            types.read(each, f"{name}:{path}", package)
        # `vars`, because a lazy module answers to any attribute.
        folders = vars(module).get("__path__", ()) if module.__name__ == name == package else ()
        return {
            **dataclasses.asdict(types),
            "loaded": [
                m for m in list(sys.modules) if name == package and m.startswith(f"{name}.")
            ],
            "quantizers": quantize_functions(module, package),
            "modules": [*_files_below(name, folders), *_native_submodules(name, module, package)],
        }


def _are_presets(subject: EnumSubject) -> bool:
    """Whether the instances look like presets of a class rather than members of an enum.

    They do if each is of a subclass, or if they have no numbers and are not hashable class
    attributes.
    """
    members, cls = subject.members, subject.obj
    are_keys = cls.__hash__ is not None and all(hasattr(cls, each.name) for each in members)
    return subject.family == "instances" and (
        all(type(each.obj) is not cls for each in members)
        or (all(each.value is None for each in members) and not are_keys)
    )


def _files_below(name: str, folders: Iterable[str], depth: int = 0) -> Iterator[str]:
    """The modules in these folders at any depth, found without importing them."""
    folders = list(folders)
    children = {each.name for each in pkgutil.iter_modules(folders)}
    children |= {  # packages without an __init__.py
        file.relative_to(folder).parts[0]
        for folder in folders
        for pattern in ("*/*.py", "*/*/*.py")
        for file in Path(folder).glob(pattern)
    }
    for child in sorted(children) if depth < _DEEPEST_PACKAGE else ():
        is_shared_library = child.startswith("lib") and any(
            Path(folder, f"{child}.so").exists() for folder in folders
        )
        if is_identifier(child) and not _NOT_LIBRARY.fullmatch(child) and not is_shared_library:
            yield f"{name}.{child}"
            inner = [str(path) for folder in folders if (path := Path(folder, child)).is_dir()]
            yield from _files_below(f"{name}.{child}", inner, depth + 1)


def _native_submodules(name: str, module: ModuleType, package: str) -> Iterator[str]:
    """Submodules of native modules, which have no files, and the package's top-level extensions."""
    for each in list(vars(module).values()):
        if type(each) is ModuleType and sys.modules.get(other := each.__name__) is each:
            parent, _, child = other.rpartition(".")
            is_beside = not parent and other != name and is_native(other) and is_own(other, package)
            if is_beside or (parent == name and not _NOT_LIBRARY.fullmatch(child)):
                yield other


def _modules_as_attributes(
    module: ModuleType, package: str, depth: int = 0
) -> dict[str, ModuleType]:
    """The modules that this one exports but that have no public name to import, by `attribute.`."""
    names = vars(module)
    is_facade = depth or "__path__" in names or is_native(module.__name__)
    exported = names.get("__all__") or (names if is_facade else ())
    found: dict[str, ModuleType] = {}
    for name in list(exported) if depth < _DEEPEST_ATTRIBUTE else ():
        if type(inner := names.get(name)) is not ModuleType or inner is module:
            continue
        is_public = (
            is_identifier(name) and not is_private(name) and not _NOT_LIBRARY.fullmatch(name)
        )
        home = inner.__name__
        is_hidden = sys.modules.get(home) is not inner or is_private(home, package)
        if is_public and is_hidden and is_own(home, package):
            below = {"": inner, **_modules_as_attributes(inner, package, depth + 1)}
            found |= {f"{name}.{path}": each for path, each in below.items()}
    return found


def _described(subject: EnumSubject, module: ModuleType, name: str, package: str) -> FoundEnum:
    """`name` is the type's name in `module`."""
    obj = subject.obj
    members = {member.name: member.value for member in subject.members}
    if obj is module or held_by(obj):  # dtypes whose type has no name here
        shared = shared_classes(member.obj for member in subject.members)
        obj = next((cls for cls in shared if is_own(str(cls.__module__), package)), module)
    if isinstance(obj, type):
        home, origin = str(obj.__module__), _origin(obj)
    elif obj is module:
        home, origin = module.__name__, ", ".join(members)
    else:  # a protobuf wrapper
        home, origin = module.__name__, obj.DESCRIPTOR.full_name
    holds_members = subject.family == "instances" and sum(n in vars(module) for n in members) > 2
    is_made = any(each.make for each in subject.members)  # only dtypes' factories are called
    parametric = _parametric(subject, module)
    return FoundEnum(
        target=subject.name,
        origin=origin,
        members=members,
        family=subject.family,
        is_native=is_native(home) or any(mark in vars(obj) for mark in _BINDING_MARKS),
        is_own=is_own(home, package),
        is_offered=holds_members or (name != "*" and offers(module, name)),
        is_in_attribute=subject.name.partition(":")[2] != name,
        is_dtype=are_dtypes(members) or is_dtype_class_name(name) or is_made,
        is_bare=name == "*" and all(type(each.obj) in (int, type) for each in subject.members),
        bases=list(map(_origin, obj.__mro__[1:])) if isinstance(obj, type) else [],
        parametric=parametric,
        unsampled=[each for each in _unsampled(subject, module) if each not in parametric],
    )


def _parametric(subject: EnumSubject, module: ModuleType) -> list[str]:
    made = next((each for each in subject.members if each.make), None)
    if made is None:
        return []
    name = made.expr.removesuffix("()").rpartition(".")[2]
    homes = [subject.obj, module, sys.modules.get(getattr(made.make, "__module__", ""))]
    holder = next((each for each in homes if hasattr(each, name)), None)
    if holder is None:
        return []
    # If the dtypes are classes, a function such as `date` makes a value, not a dtype.
    is_class = isinstance(made.make, type)
    names = [
        x for x in parametric_on(holder) if not is_class or isinstance(getattr(holder, x), type)
    ]
    return [f"{getattr(holder, '__name__', subject.expr)}.{each}" for each in names]


def _unsampled(subject: EnumSubject, module: ModuleType) -> list[str]:
    classes: list[Any] = [each.make or each.obj for each in subject.members]
    if not all(isinstance(each, type) for each in (subject.obj, *classes)):
        return []
    sampled = {id(base) for cls in classes for base in cls.__mro__}
    return [
        f"{module.__name__}.{name}"
        for name, each in public_attributes(module).items()
        if issubclass(type(each), type) and id(each) not in sampled
        if any(base is subject.obj for base in each.__mro__)
    ]


def _origin(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"
