"""Where the scales of a matrix lie in memory."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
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
    #: The place of a scale in the flattened result, from its row, its column and the padded shape.
    #: Repros quote its source.
    offset: Callable[[Array, Array, Shape], Array]
    #: Rows and columns are padded to multiples of these.
    multiple: Shape = (1, 1)
    #: Whether a matrix unit reads the padding, so that it has to be zero.
    pads_with_zeros: bool = False
    #: For a layout of two dimensions: the strides, in elements, of a result of this shape.
    strides: Callable[[Shape], Shape] | None = None
    #: Whether the result's first dimension runs along a row of the matrix.
    is_transposed: bool = False
    #: How many one-byte scales each element of the result holds, lowest byte first.
    per_word: int = 1

    def padded(self, shape: Shape) -> Shape:
        return round_up(shape[0], self.multiple[0]), round_up(shape[1], self.multiple[1])


def row_major(row: Array, column: Array, shape: Shape) -> Any:
    return row * shape[1] + column


def tiles_of_128x4(row: Array, column: Array, shape: Shape) -> Any:
    tile = row // 128 * (shape[1] // 4) + column // 4
    return tile * 512 + row % 32 * 16 + row % 128 // 32 * 4 + column % 4


def tiles_of_8x4(row: Array, column: Array, shape: Shape) -> Any:
    return (row // 8 * (shape[1] // 4) + column // 4) * 32 + row % 8 * 4 + column % 4


def transposed(row: Array, column: Array, shape: Shape) -> Any:
    return column * shape[0] + row


def _contiguous(shape: Shape) -> Shape:
    return shape[1], 1


def _tma_aligned(shape: Shape) -> Shape:
    return 1, round_up(shape[0], 4)


#: Row by row, in a result of any shape and strides.
LINEAR = ScaleLayout("linear", row_major)
SWIZZLED = ScaleLayout("swizzled", tiles_of_128x4, (128, 4), pads_with_zeros=True)
SWIZZLED_8X4 = ScaleLayout("swizzled-8x4", tiles_of_8x4, (8, 4), pads_with_zeros=True)
TRANSPOSED = ScaleLayout("transposed", transposed, strides=_contiguous, is_transposed=True)
LAYOUTS = {
    layout.name: layout
    for layout in (
        LINEAR,
        SWIZZLED,
        SWIZZLED_8X4,
        ScaleLayout("row-major", row_major, strides=_contiguous),
        ScaleLayout("row-major-padded", row_major, (1, 4), strides=_contiguous),
        ScaleLayout("column-major", row_major, strides=lambda shape: (1, shape[0])),
        ScaleLayout("tma-aligned", row_major, strides=_tma_aligned),
        TRANSPOSED,
        replace(TRANSPOSED, name="transposed-padded", multiple=(4, 1)),
        ScaleLayout("packed-ue8m0", row_major, (1, 4), strides=_tma_aligned, per_word=4),
        ScaleLayout("packed-ue8m0-row-major", row_major, (1, 4), strides=_contiguous, per_word=4),
    )
}
