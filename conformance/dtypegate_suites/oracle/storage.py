"""How a quantized matrix is stored: everything that a reader of it has to know."""

from __future__ import annotations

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

    @classmethod
    def parse(cls, text: str) -> Block:
        rows, columns = text.split("x")
        return cls(int(rows), int(columns))

    def on(self, shape: Shape) -> Shape:
        return self.rows or max(shape[0], 1), self.columns or max(shape[1], 1)


TENSOR, ROW = Block(None, None), Block(1, None)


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


FLOAT_SCALE = ScaleType("float32", np.asarray, np.float32("nan"))
E8M0_SCALE = ScaleType("E8M0", _e8m0, np.uint8(255), is_power_of_two=True)
E4M3_SCALE = ScaleType("E4M3", lambda stored: decode(stored, E4M3), np.uint8(0x7F), E4M3)


@dataclass(frozen=True)
class BlockFormat:
    element: ElementFormat
    block: Block
    scale: ScaleType
    layout: ScaleLayout = LINEAR
    #: The names of the results, in the order of a tuple.
    outputs: tuple[str, ...] = ("codes", "scales")
    #: Whether a tile's scale is stored again on each of its rows.
    repeats_rows: bool = False

    @property
    def two_level(self) -> bool:
        """Whether the block scales are themselves scaled by the tensor's amax."""
        return "amax" in self.outputs

    @property
    def full_range(self) -> np.float32:
        """Of a two-level format: the largest code under the largest block scale."""
        return np.float32(self.element.max * (self.scale.format.max if self.scale.format else 1))
