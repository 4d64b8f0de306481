"""How a quantized matrix is stored: everything that a reader of it has to know."""

from __future__ import annotations

import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dtypegate_suites.oracle.elements import Array, decode
from dtypegate_suites.oracle.formats import E4M3, ElementFormat, FloatFormat
from dtypegate_suites.oracle.layouts import LINEAR, ScaleLayout, Shape

E8M0_BIAS = 127


class Block(NamedTuple):
    """The elements that share a scale. None stands for the whole of that dimension."""

    rows: int | None
    columns: int | None
    #: Whether blocks continue across the ends of rows, as over the flattened tensor.
    flat: bool = False

    @classmethod
    def parse(cls, text: str) -> Block:
        """The inverse of `str`. Raises ValueError."""
        if text in _NAMED:
            return _NAMED[text]
        sizes = text.replace("flat", "1x", 1).split("x")
        if len(sizes) != 2 or not all(size.isdecimal() and int(size) for size in sizes):
            raise ValueError(f"must be RxC, flatN, row, column or tensor, not {text!r}")
        return cls(int(sizes[0]), int(sizes[1]), text.startswith("flat"))

    def __str__(self) -> str:
        size = f"flat{self.columns}" if self.flat else f"{self.rows}x{self.columns}"
        return next((name for name, block in _NAMED.items() if block == self), size)

    def on(self, shape: Shape) -> Shape:
        """The block's size in a matrix of this shape."""
        return self.rows or max(shape[0], 1), self.columns or max(shape[1], 1)


TENSOR, ROW, COLUMN = Block(None, None), Block(1, None), Block(None, 1)
_NAMED = {"tensor": TENSOR, "row": ROW, "column": COLUMN}


@dataclass(frozen=True)
class ScaleType:
    name: str
    #: From what is stored to float32.
    decode: Callable[[Array], Array]
    #: What is stored for NaN: a byte, or for a wider type a float.
    nan: np.generic
    #: For a byte that holds a float with a mantissa.
    format: FloatFormat | None = None
    is_power_of_two: bool = False

    @property
    def is_byte(self) -> bool:
        return self.nan.dtype == np.uint8


def _e8m0(stored: Array) -> Array:
    powers = np.ldexp(1.0, stored.astype(np.int32) - E8M0_BIAS)
    return np.where(stored == 255, np.nan, powers).astype(np.float32)


FLOAT_SCALE = ScaleType("float", np.asarray, np.float32("nan"))
E8M0_SCALE = ScaleType("E8M0", _e8m0, np.uint8(255), is_power_of_two=True)
E4M3_SCALE = ScaleType("E4M3", lambda stored: decode(stored, E4M3), np.uint8(0x7F), E4M3)


class ScaleUse(enum.Enum):
    """What a block's scale does to its codes."""

    MULTIPLIES = "multiplies"
    DIVIDES = "divides"
    #: It is the value of the largest code.
    AMAX = "amax"


class Third(enum.Enum):
    """What the third result, after the codes and the scales, means."""

    #: The tensor's amax, which is the value of the largest code under the largest scale.
    AMAX = "amax", "the tensor's amax"
    #: The same where scales reach only 256, so that a search can raise them by half.
    AMAX_256 = "amax", "the tensor's amax, for scales up to 256"
    MULTIPLIES = "global_scale", "a global scale that multiplies"
    DIVIDES = "global_scale", "a global scale that divides"
    ZERO_POINTS = "zero_points", "zero points"
    OFFSETS = "zero_points", "offsets that are added after scaling"

    def __init__(self, output: str, text: str) -> None:
        self.output, self.text = output, text

    @property
    def is_per_block(self) -> bool:
        return self.output == "zero_points"


class Packing(enum.Enum):
    """How codes are held."""

    #: One a byte, in the low bits.
    NONE = "none"
    #: Two a byte or eight an int32, with the even element in the low nibble, or in the high.
    LOW = "low"
    HIGH = "high"
    #: As the numbers that they stand for, in a wider type.
    VALUES = "values"

    @property
    def is_paired(self) -> bool:
        return self in (Packing.LOW, Packing.HIGH)


@dataclass(frozen=True)
class BlockFormat:
    element: ElementFormat
    block: Block
    scale: ScaleType
    layout: ScaleLayout = LINEAR
    third: Third | None = None
    packing: Packing = Packing.NONE
    scale_use: ScaleUse = ScaleUse.MULTIPLIES
    #: Whether a tile's scale is stored again on each of its rows.
    repeats_rows: bool = False

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of the results, in the order of a tuple."""
        return ("codes", "scales", self.third.output) if self.third else ("codes", "scales")

    @property
    def two_level(self) -> bool:
        """Whether the block scales are themselves scaled by one number for the tensor."""
        return self.third is not None and not self.third.is_per_block

    @property
    def has_zero_points(self) -> bool:
        return self.third is not None and self.third.is_per_block

    @property
    def full_range(self) -> np.float32:
        """Of a two-level format: the largest code under the largest block scale."""
        return np.float32(self.element.max * (256 if self.third is Third.AMAX_256 else E4M3.max))
