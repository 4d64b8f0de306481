"""Loading an untrusted pickle, which may use only the subject's own types."""

from __future__ import annotations

import codecs
import copyreg
import functools
import importlib
import io
import pickle
import pickletools
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from dtypegate.authoring import EnumSubject
from dtypegate_suites.suites.pickle.allow_list import is_general_tool

_DATA = {"int": int, "long": int, "str": str, "unicode": str, "float": float, "object": object}
_DATA |= {"tuple": tuple, "set": set, "frozenset": frozenset, "complex": complex}
_OLD_NAMES = {"__builtin__": "builtins", "copy_reg": "copyreg"}


class Refused(Exception):
    """The pickle names something that it may not use."""

    def __init__(self, name: str, *, is_own: bool) -> None:
        super().__init__(name)
        #: It belongs to the subject's package, as a reducer that was kept for old files would.
        self.is_own = is_own


class RestrictedLoader:
    """Allows only the subject's types and members, and the reducers that it uses today."""

    def __init__(self, subject: EnumSubject, own_pickles: Iterable[bytes]) -> None:
        module = subject.spec.target.partition(":")[0]
        types = {type(member.obj) for member in subject.members}
        self._allowed = {id(each): each for each in (*types, *(m.obj for m in subject.members))}
        self._packages = {_package(module), *(_package(cls.__module__) for cls in types)}
        self._packages.discard("builtins")
        self._reducers: dict[tuple[str, str], Any] = {}
        for (home, name), obj in _globals_in(own_pickles).items():
            if not is_general_tool(f"{home}.{name}", obj, module):
                self._reducers[home, name] = self._allowed[id(obj)] = obj

    def loads(self, data: bytes) -> Any:
        loader = self

        class Unpickler(pickle.Unpickler):
            def find_class(self, module: str, name: str) -> Any:
                return loader._find(_OLD_NAMES.get(module, module), name)

        return Unpickler(io.BytesIO(data)).load()

    def _find(self, module: str, name: str) -> Any:
        replacements = {
            ("builtins", "getattr"): self._getattr,
            ("copyreg", "_reconstructor"): self._reconstruct,
            ("copyreg", "__newobj__"): self._new,
            ("_codecs", "encode"): _encode,
        }
        if module == "builtins" and name in _DATA:
            return _DATA[name]
        if (module, name) in replacements:
            return replacements[module, name]
        if (module, name) in self._reducers:
            return self._reducers[module, name]
        first, *rest = name.split(".")
        parts = (*module.split("."), first, *rest)
        if _package(module) not in self._packages or any(p.startswith("__") for p in parts):
            raise Refused(f"{module}.{name}", is_own=False)
        found = getattr(importlib.import_module(module), first)
        for part in rest:
            if not self._is_own_class(found):
                raise Refused(f"{module}.{name}", is_own=False)
            found = getattr(found, part)
        return self._admit(found, f"{module}.{name}")

    def _admit(self, obj: object, name: str) -> Any:
        is_enum = self._is_own_enum(obj) or self._is_own_enum(type(obj))
        if id(obj) in self._allowed or is_enum:
            return obj
        if self._is_own_class(obj):
            return _Holder(obj, name)
        home = getattr(obj, "__module__", None)
        raise Refused(name, is_own=isinstance(home, str) and _package(home) in self._packages)

    def _is_own_class(self, obj: object) -> bool:
        return isinstance(obj, type) and _package(obj.__module__) in self._packages

    def _is_own_enum(self, obj: Any) -> bool:
        # An enum without members is a factory of new types.
        return self._is_own_class(obj) and bool(getattr(obj, "__members__", None))

    def _getattr(self, holder: Any, name: Any) -> Any:
        """A `getattr` that gives only a member of a type, or a type nested in another."""
        holder = holder.cls if isinstance(holder, _Holder) else holder
        is_own = self._is_own_class(holder)
        if not is_own or type(name) is not str or name.startswith("__"):
            raise Refused("builtins.getattr", is_own=False)
        return self._admit(getattr(holder, name), f"{holder.__qualname__}.{name}")

    def _reconstruct(self, cls: Any, base: Any, state: Any) -> Any:
        self._require_class(cls)
        self._require_class(base)
        return copyreg._reconstructor(cls, base, state)  # type: ignore[attr-defined]

    def _new(self, cls: Any, *arguments: Any) -> Any:
        self._require_class(cls)
        return cls.__new__(cls, *arguments)

    def _require_class(self, cls: Any) -> None:
        """Any real class that a pickle holds has been admitted already. A `_Holder` has not."""
        if not isinstance(cls, type):
            raise Refused(getattr(cls, "name", "an object"), is_own=isinstance(cls, _Holder))


class _Holder:
    """Wraps another class of the package, so that a pickle can only take a nested type from it."""

    def __init__(self, cls: Any, name: str) -> None:
        self.cls = cls
        self.name = name

    def __call__(self, *arguments: object) -> None:
        raise Refused(self.name, is_own=True)

    def __setstate__(self, state: object) -> None:
        raise Refused(self.name, is_own=False)


def _encode(text: str, encoding: str) -> bytes:
    """How protocol 2 spells bytes."""
    if encoding != "latin1":
        raise Refused("_codecs.encode", is_own=False)
    return codecs.latin_1_encode(text)[0]


def _globals_in(pickles: Iterable[bytes]) -> dict[tuple[str, str], Any]:
    """The globals that this process's own pickles name, found without loading them."""
    found: dict[tuple[str, str], Any] = {}
    for data in pickles:
        texts: list[Any] = []
        memo: list[Any] = []
        for opcode, argument, _ in pickletools.genops(data):
            if opcode.name == "GLOBAL":
                module, name = str(argument).split(" ", 1)
            elif opcode.name == "STACK_GLOBAL":
                module, name = texts[-2:]
            else:
                if opcode.name == "MEMOIZE":
                    memo.append(texts[-1])
                elif opcode.name.endswith("GET") and memo:
                    texts.append(memo[int(str(argument))])
                else:
                    texts.append(argument)
                continue
            texts.append(None)
            if (key := (_OLD_NAMES.get(module, module), name)) not in found:
                with suppress(Exception):
                    found[key] = functools.reduce(getattr, name.split("."), sys.modules[key[0]])
    return found


def _package(module: str) -> str:
    return str(module).partition(".")[0]
