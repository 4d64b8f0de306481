"""Enums that each break one law of equality."""

import ctypes
import enum
import itertools


class _Hashed(enum.Enum):
    def __hash__(self):
        return 0


class Incomparable(_Hashed):
    A, B = 0, 1

    def __eq__(self, other):
        if isinstance(other, Incomparable) and other is not self:
            raise TypeError("these have no common format")
        return other is self

    __hash__ = _Hashed.__hash__


class NeverEqual(_Hashed):
    A, B = 0, 1

    def __eq__(self, other):
        return False

    __hash__ = _Hashed.__hash__


class EqualsWider(_Hashed):
    NARROW, WIDE = 8, 16

    def __eq__(self, other):
        return isinstance(other, EqualsWider) and self.value <= other.value

    __hash__ = _Hashed.__hash__


class EqualsNeighbours(_Hashed):
    A, B, C = 0, 1, 2

    def __eq__(self, other):
        return isinstance(other, EqualsNeighbours) and abs(self.value - other.value) <= 1

    __hash__ = _Hashed.__hash__


class AlwaysDifferent(enum.IntEnum):
    A, B = 0, 1

    def __ne__(self, other):
        return True


class EqualByWidth(enum.Enum):
    E4M3, E5M2, HALF = (8, 4), (8, 5), (16, 5)

    def __eq__(self, other):
        return isinstance(other, EqualByWidth) and self.value[0] == other.value[0]

    def __hash__(self):
        return self.value[0]


class Unhashable(enum.IntEnum):
    A, B = 0, 1
    __hash__ = None


_calls = itertools.count()


class RestlessHash(enum.Enum):
    A, B = 0, 1

    def __hash__(self):
        return next(_calls)


class Native(enum.IntEnum):
    A, B = 0, 1


class HashedByName(enum.Enum):
    """Equals its twin in `Native`, and its integer."""

    A, B = 0, 1

    def __eq__(self, other):
        return self is other or (isinstance(other, int) and self.value == other)

    __hash__ = enum.Enum.__hash__


class ForgetsZero(enum.Enum):
    A, B = 0, 1

    def __eq__(self, other):
        return self is other or (isinstance(other, Native) and bool(other) and other == self.value)

    def __hash__(self):
        return self.value


class NeedsValue(enum.Enum):
    A, B = 0, 1

    def __eq__(self, other):
        return self.value == other.value

    def __hash__(self):
        return self.value


class EqualsItsName(enum.Enum):
    A, B = 0, 1

    def __eq__(self, other):
        return self is other or (isinstance(other, str) and other == self.name)

    def __hash__(self):
        return self.value


class EqualsAnyText(enum.Enum):
    A, B = 0, 1

    def __eq__(self, other):
        return self is other or isinstance(other, str)

    __hash__ = enum.Enum.__hash__


class EqualsOverlapping(enum.Flag):
    A, B = 1, 2

    def __eq__(self, other):
        is_flag = isinstance(other, EqualsOverlapping)
        return self is other or (is_flag and bool(self.value & other.value))

    def __hash__(self):
        return 0


class CountsFromOne(enum.IntEnum):
    A, B = 0, 1

    def __int__(self):
        return self.value + 1


class IndexesByWidth(enum.Enum):
    A, B = 0, 1

    def __index__(self):
        return 8 << self.value


class ConvertsToWidth(enum.Enum):
    A, B = 0, 1

    def __int__(self):
        return 8 << self.value


class ChokesOnTensors(enum.Enum):
    A, B = 0, 1

    def __eq__(self, other):
        return other.tag == self.value if hasattr(other, "shape") else self is other

    __hash__ = enum.Enum.__hash__


class ChokesOnComplex(enum.Enum):
    A, B = 0, 1

    def __eq__(self, other):
        return float(other) < 0 if isinstance(other, complex) else self is other

    __hash__ = enum.Enum.__hash__


class DereferencesNone(enum.Enum):
    A, B = 0, 1

    def __eq__(self, other):
        return ctypes.string_at(0) if other is None else self is other

    __hash__ = enum.Enum.__hash__


class _OneChokes(enum.IntEnum):
    def __eq__(self, other):
        if self.name == "M211" and isinstance(other, complex):
            raise TypeError("not a real number")
        return int.__eq__(self, other)

    __hash__ = int.__hash__


OneOfMany = _OneChokes("OneOfMany", [f"M{i}" for i in range(300)])
