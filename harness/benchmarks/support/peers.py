"""The enums that `refquant.DType` is measured beside. All have its members."""

import enum
import functools
import hashlib
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import refquant

from .timing import operations

_MEMBERS = {member.name: member.value for member in refquant.DType}


class _ComparedInPython(enum.IntEnum):
    """The usual way to make an `IntEnum` equal to its native twin."""

    def __eq__(self, other):
        if isinstance(other, refquant.native.DType):
            return int(self) == int(other)
        return int.__eq__(self, other)

    def __hash__(self):
        return int.__hash__(self)


Plain = enum.IntEnum("Plain", _MEMBERS, module=__name__)
PythonEq = _ComparedInPython("PythonEq", _MEMBERS, module=__name__)

#: Each enum's target, and a native function that takes a member and returns it.
_ENUMS = {
    "DType": ("refquant:DType", "refquant.native:identity"),
    "IntEnum": (f"{__name__}:Plain", None),
    "Python __eq__": (f"{__name__}:PythonEq", None),
    "native.DType": ("refquant.native:DType", "refquant.native:identity"),
    "py::enum_": ("stock_enums:Stock", "stock_enums:stock_identity"),
    "py::native_enum": ("stock_enums:Native", "stock_enums:native_identity"),
}
ENUMS = ["DType", "IntEnum", "Python __eq__", "native.DType", "py::enum_"]
OPERATIONS = [
    "eq",
    "hash",
    "dict_lookup",
    "value",
    "lookup_by_value",
    "member_access",
    "int",
    "pickle",
]


def enum_operations(name):
    """By name, where the round trip through C++ is `native_call`."""
    target, identity = _ENUMS[name]
    if target.startswith("stock_enums:"):
        _build_stock_enums()
    found = operations(target, roundtrip=(identity,) if identity else ())
    return {name.partition("(")[0]: operation for name, operation in found.items()}


@functools.cache
def _build_stock_enums():
    """Compile the module unless that has been done, and make it importable."""
    import pybind11

    source = Path(__file__).with_name("stock_enums.cpp")
    key = hashlib.sha256(source.read_bytes() + pybind11.__version__.encode()).hexdigest()[:16]
    folder = Path(__file__).parents[3] / ".asv" / "peers" / key
    module = folder / f"stock_enums{sysconfig.get_config_var('EXT_SUFFIX')}"
    if not module.exists():
        folder.mkdir(parents=True, exist_ok=True)
        draft = folder / f"draft-{os.getpid()}"
        flags = ["-O3", "-DNDEBUG", "-std=c++17", "-shared", "-fPIC", "-fvisibility=hidden"]
        flags += [f"-I{pybind11.get_include()}", f"-I{sysconfig.get_path('include')}"]
        subprocess.run([os.environ.get("CXX", "c++"), *flags, source, "-o", draft], check=True)
        draft.replace(module)
    sys.path.append(str(folder))
