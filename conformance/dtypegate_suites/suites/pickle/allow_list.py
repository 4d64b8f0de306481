"""Loading a checkpoint with `weights_only=True`, and what must be allow-listed for that."""

from __future__ import annotations

import io
import pickle
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from dtypegate.authoring import Finding, Status, describe, listing

# Modules whose contents give access to arbitrary objects or code.
_UNSAFE_MODULES = {
    "__builtin__",
    "builtins",
    "copy_reg",
    "copyreg",
    "functools",
    "importlib",
    "operator",
}
_UNSAFE_MODULES |= {
    "_functools",
    "_operator",
    "_pickle",
    "pickle",
    "os",
    "posix",
    "subprocess",
    "types",
}
_DATA_TYPES = (bool, bytes, complex, dict, float, frozenset, int, list, set, str, tuple)


@dataclass(frozen=True)
class TorchFile:
    """The file that `torch.save` writes for an object. `of` raises whatever `torch.save` raises."""

    data: bytes
    #: The globals that it refers to and torch does not allow by itself, by name.
    used: dict[str, Any]
    #: Those of them that the library has not allow-listed either.
    needed: dict[str, Any]

    @classmethod
    def of(cls, obj: object) -> TorchFile:
        import torch
        from torch import serialization

        torch.save(obj, file := io.BytesIO())
        data, allowed = file.getvalue(), serialization.get_safe_globals()
        needed = serialization.get_unsafe_globals_in_checkpoint(io.BytesIO(data))
        # A library that allow-lists `getattr` on import has hidden the fault, not fixed it.
        serialization.clear_safe_globals()
        try:
            names = serialization.get_unsafe_globals_in_checkpoint(io.BytesIO(data))
        finally:
            serialization.add_safe_globals(allowed)
        finder = pickle.Unpickler(io.BytesIO())
        used = {name: finder.find_class(*name.rsplit(".", 1)) for name in sorted(names)}
        return cls(data, used, {name: obj for name, obj in used.items() if name in needed})

    def unsafe(self, own_module: str) -> list[str]:
        """The globals that nobody should allow: general tools such as `getattr`."""
        return [name for name, obj in self.used.items() if is_general_tool(name, obj, own_module)]

    def load(self) -> Any:
        import torch

        with torch.serialization.safe_globals([(obj, name) for name, obj in self.needed.items()]):
            return torch.load(io.BytesIO(self.data), weights_only=True)


#: The modules that `save_and_load` uses.
IMPORTS = "io, pydoc, torch"
_SOURCE = """\
torch.save(member, file := io.BytesIO())
names = torch.serialization.get_unsafe_globals_in_checkpoint(io.BytesIO(file.getvalue()))
allowed = [(pydoc.locate(name), name) for name in names if name not in {unsafe!r}]
with torch.serialization.safe_globals(allowed):
    back = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
"""


def save_and_load(unsafe: list[str]) -> str:
    """Statements that save `member` and load it as `back`, allowing every global but these."""
    forget = "torch.serialization.clear_safe_globals()\n" if unsafe else ""
    return forget + _SOURCE.format(unsafe=unsafe)


def load_error(error: BaseException) -> str:
    """Why `torch.load` raised, without the page of advice that torch wraps it in."""
    return describe(error.__context__ or error)


def unsafe_globals(names: Iterable[str]) -> tuple[str, str]:
    """The cause and the message for a file that needs these globals."""
    text = ", ".join(names)
    return f"unsafe-global:{text}", f"weights_only loading needs {text}, which is unsafe to allow"


def needs_allow_list(names: Iterable[str]) -> Finding:
    message = f"loads once torch.serialization.add_safe_globals has {listing(sorted(names))}"
    return Finding(Status.PASS, message, cause="needs-allow-list")


def is_general_tool(name: str, obj: object, own_module: str) -> bool:
    package = name.partition(".")[0]
    if any(obj is each for each in _DATA_TYPES) or package == own_module.partition(".")[0]:
        return False
    is_function = callable(obj) and not isinstance(obj, type)
    return package in _UNSAFE_MODULES or (package in sys.stdlib_module_names and is_function)
