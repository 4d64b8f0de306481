"""Enums that torch.compile or Numba cannot follow."""

import enum
import zlib
from typing import ClassVar

import torch


def _native(number):
    """Stands for any C function that Dynamo does not know."""
    return number + zlib.crc32(b"")


class _Lookup(type):
    def __getattr__(cls, name):
        if name not in cls.__members__:
            raise AttributeError(name)
        return cls(_native("AB".index(name)))


class Opaque(metaclass=_Lookup):
    """Every use goes through native code."""

    __members__: ClassVar = {}

    def __new__(cls, number):
        return cls.__members__["AB"[number]]

    def __eq__(self, other):
        return isinstance(other, Opaque) and _native(self.number) == other.number

    def __hash__(self):
        return _native(self.number)

    def __index__(self):
        return _native(self.number)

    __int__ = __index__

    def __repr__(self):
        return f"Opaque({self.number})"

    @property
    def value(self):
        return _native(self.number)


for _number, _name in enumerate("AB"):
    Opaque.__members__[_name] = object.__new__(Opaque)
    Opaque.__members__[_name].number = _number


class TwoFaced(enum.Enum):
    A, B = 0, 1

    def __eq__(self, other):
        return (self is other) != torch.compiler.is_compiling()

    __hash__ = enum.Enum.__hash__


_lookups = []


class Counting(enum.Enum):
    """Its comparison reads state that it changes, so no guard ever holds twice."""

    A, B = 0, 1

    def __eq__(self, other):
        _lookups.append(None)
        return len(_lookups) > 0 and self is other

    __hash__ = enum.Enum.__hash__


class Redirected(enum.IntEnum):
    """The class holds a member that is named like an attribute behind an `enum.property`."""

    A, value = 0, 1


class RedirectedAndTwoFaced(enum.Enum):
    A, value = 0, 1

    __eq__, __hash__ = TwoFaced.__eq__, TwoFaced.__hash__
