"""The code that registers a custom enum with Numba as an `IntEnum`."""

from __future__ import annotations

from collections.abc import Sequence

from dtypegate.model.errors import UsageError
from dtypegate.model.target import Target
from dtypegate.worker.originals import Original

_NOTHING_TO_DO = (
    '"""Numba compiles the standard library\'s enums as they are: nothing to register."""\n'
)
_MODULE = '''\
"""Import this before compiling, and Numba takes these enums for IntEnums."""

import contextlib

{imports}
from numba import types
from numba.core.typeconv.rules import default_casting_rules
from numba.extending import typeof_impl

_TARGETS = [(typeof_impl, default_casting_rules)]
with contextlib.suppress(ImportError):  # numba-cuda keeps tables of its own.
    from numba.cuda.extending import typeof_impl as cuda_typeof
    from numba.cuda.typeconv.rules import default_casting_rules as cuda_rules

    _TARGETS.append((cuda_typeof, cuda_rules))


def _register(cls, dtype):
    class_type = types.IntEnumClass(cls, dtype)
    for typeof, rules in _TARGETS:
        # Other classes of the same metaclass keep the type that they had.
        def typeof_class(value, context, otherwise=typeof.dispatch(type(cls))):
            return class_type if value is cls else otherwise(value, context)

        typeof.register(type(cls), typeof_class)
        typeof.register(cls, lambda value, context: class_type.member_type)
        rules.safe(class_type.member_type, dtype)  # For arithmetic on members.


{calls}
'''


def registration_module(originals: Sequence[Original], target: str) -> str:
    custom = [each for each in originals if not each.is_standard]
    if not custom:
        return _NOTHING_TO_DO
    fitting = [(each, dtype) for each in custom if each.can_register and (dtype := _dtype(each))]
    if not fitting:
        raise UsageError(
            f"Numba cannot take {target} for an IntEnum, which needs `__members__`, a 64-bit "
            "integer `value` and lookup by value. Leave out --numba for a twin instead."
        )
    calls = [
        f"_register(_library.{'.'.join(Target.parse(each.target).path)}, types.{dtype})"
        for each, dtype in fitting
    ]
    imports = f"import {Target.parse(target).module} as _library"
    return _MODULE.format(imports=imports, calls="\n".join(calls))


def _dtype(original: Original) -> str | None:
    values = [value or 0 for value in original.members.values()]
    if min(values) >= -(2**63) and max(values) < 2**63:
        return "int64"
    return "uint64" if min(values) >= 0 and max(values) < 2**64 else None
