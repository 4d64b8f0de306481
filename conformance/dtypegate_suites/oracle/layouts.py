"""Where the scales of a matrix lie in memory."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dtypegate_suites.oracle.elements import Array

Shape = tuple[int, int]


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def round_up(count: int, size: int) -> int:
    return ceil_div(count, size) * size


@dataclass(frozen=True)
class ScaleLayout:
    name: str
    #: The flat position of a scale, from its row, its column and the padded shape.
    offset: Callable[[Array, Array, Shape], Array]
    #: Rows and columns are padded, with zeros, to multiples of these.
    multiple: Shape = (1, 1)

    def padded(self, shape: Shape) -> Shape:
        return round_up(shape[0], self.multiple[0]), round_up(shape[1], self.multiple[1])


def row_major(row: Array, column: Array, shape: Shape) -> Any:
    return row * shape[1] + column


def tiles_of_128x4(row: Array, column: Array, shape: Shape) -> Any:
    tile = row // 128 * (shape[1] // 4) + column // 4
    return tile * 512 + row % 32 * 16 + row % 128 // 32 * 4 + column % 4


LINEAR = ScaleLayout("linear", row_major)
SWIZZLED = ScaleLayout("swizzled", tiles_of_128x4, (128, 4))
LAYOUTS = {layout.name: layout for layout in (LINEAR, SWIZZLED)}
