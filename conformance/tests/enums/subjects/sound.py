"""Enums of several makes with nothing wrong."""

import dataclasses
import enum


class Plain(enum.IntEnum):
    AUTO, INVALID, BYTE, E4M3, OPAQUE = -1, -2, 0, 7, 2**31 - 1
    FP8 = 7


class Named(str, enum.Enum):
    E4M3, E5M2 = "e4m3", "e5m2"


class Optional(enum.Enum):
    NONE, PAIR, RATIO = None, (1, 2), 0.5


class Usage(enum.Flag):
    ROWS, COLUMNS, AMAX = 1, 2, 4


class Converted(enum.Enum):
    E4M3, E5M2 = 7, 8

    def __int__(self):
        return self.value


class Masks(enum.IntFlag):
    NONE, ROWS, COLUMNS, ALL = 0, 1, 2, -1


class Single(enum.IntEnum):
    ONLY = 3


@dataclasses.dataclass(frozen=True)
class Format:
    name: str
    bits: int


e4m3, e5m2, half = Format("e4m3", 8), Format("e5m2", 8), Format("half", 16)
fp8 = Format("e4m3", 8)

MODE_NEAREST, MODE_ZERO, MODE_DEFAULT = 0, 1, 0


class Slotted:
    __slots__ = ("name",)

    def __init__(self, name):
        self.name = name


Slotted.A, Slotted.B = Slotted("A"), Slotted("B")
