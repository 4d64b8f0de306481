"""Where blocks lie in a matrix, and where codes and scales lie in memory."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from dtypegate_suites.oracle.elements import Array
from dtypegate_suites.oracle.layouts import Shape, ceil_div
from dtypegate_suites.oracle.storage import BlockFormat, Packing


@dataclass(frozen=True)
class Tiling:
    """The geometry of one format on a matrix of one shape."""

    format: BlockFormat
    shape: Shape
    #: The rows and columns of stored scales, where a result has more padding than its layout's.
    padded_scales: Shape | None = None
    #: The same for the bytes in a row of codes.
    code_pitch: int | None = None

    @property
    def tiled_shape(self) -> Shape:
        """The shape on which blocks are laid."""
        return (1, math.prod(self.shape)) if self.format.block.flat else self.shape

    @property
    def block(self) -> Shape:
        return self.format.block.on(self.tiled_shape)

    @property
    def grid(self) -> Shape:
        """How many blocks lie down and across, partial ones included."""
        (rows, columns), (height, width, _) = self.tiled_shape, self.format.block
        return ceil_div(rows, height) if height else 1, ceil_div(columns, width) if width else 1

    @property
    def code_shape(self) -> Shape:
        rows, columns = self.tiled_shape
        per_byte = 2 if self.format.packing.is_paired else 1
        return rows, self.code_pitch or ceil_div(columns, per_byte)

    @property
    def scale_shape(self) -> Shape:
        """The scales before the layout pads or reorders them."""
        return (self.shape[0], self.grid[1]) if self.format.repeats_rows else self.grid

    @property
    def stored_shape(self) -> Shape:
        return self.padded_scales or self.format.layout.padded(self.scale_shape)

    @property
    def scale_count(self) -> int:
        return math.prod(self.stored_shape)

    @property
    def scale_height(self) -> int:
        """How many rows of elements one stored scale serves."""
        return 1 if self.format.repeats_rows else self.block[0]

    def tiled_at(self, at: Shape) -> Shape:
        return (0, at[0] * self.shape[1] + at[1]) if self.format.block.flat else at

    def block_at(self, at: Shape) -> tuple[slice, slice]:
        """The block that holds an element; of a flat one, the part in the element's row."""
        (height, width), (row, column) = self.block, self.tiled_at(at)
        top, left = at[0] - row % height, at[1] - column % width
        return slice(top, top + height), slice(max(left, 0), left + width)

    def scale_at(self, at: Shape) -> Shape:
        """The stored scale that serves an element."""
        row, column = self.tiled_at(at)
        return row // self.scale_height, column // self.block[1]

    def blocks(self, values: Array, fill: float = 0) -> Array:
        """Indexed by block row, row, block column and column. Partial blocks are filled up."""
        (down, across), (height, width) = self.grid, self.block
        rows, columns = self.tiled_shape
        values = values.reshape(rows, columns)
        if (down * height, across * width) != (rows, columns):
            margins = (0, down * height - rows), (0, across * width - columns)
            values = np.pad(values, margins, constant_values=fill)
        return values.reshape(down, height, across, width)

    def block_max(self, values: Array) -> Array:
        """The largest of each block's non-negative values."""
        return np.asarray(self.blocks(values).max(axis=(1, 3)))

    def per_scale(self, per_block: Array) -> Array:
        """Convert one entry per block to one per stored scale."""
        if not self.format.repeats_rows:
            return per_block
        return per_block.repeat(self.block[0], axis=0)[: self.shape[0]]

    def per_element(self, per_scale: Array) -> Array:
        """Convert one entry per stored scale to one per element."""
        rows, columns = self.tiled_shape
        spread = per_scale.repeat(self.scale_height, axis=0).repeat(self.block[1], axis=1)
        return spread[:rows, :columns].reshape(self.shape)

    def scale_offsets(self) -> Array:
        """Where each scale lies in the flat output."""
        row, column = np.indices(self.scale_shape)
        return self.format.layout.offset(row, column, self.stored_shape)

    def store_scales(self, scales: Array) -> Array:
        """The flat output, padded with zeros."""
        flat = np.zeros(self.scale_count, scales.dtype)
        flat[self.scale_offsets()] = scales
        return flat

    def store_codes(self, codes: Array) -> Array:
        """The flat output. An odd width leaves its last nibble 0."""
        if not self.format.packing.is_paired:
            return codes.ravel()
        codes = np.pad(codes.reshape(self.tiled_shape), ((0, 0), (0, self.tiled_shape[1] % 2)))
        even, odd = codes[:, 0::2], codes[:, 1::2]
        low, high = (even, odd) if self.format.packing is Packing.LOW else (odd, even)
        return np.asarray(low + high * np.uint8(16)).ravel()

    def load_codes(self, flat: Array) -> Array:
        """One code an element. Rows past the matrix's last are padding."""
        rows, pitch = self.code_shape
        codes = flat[: rows * pitch].reshape(rows, pitch)
        if self.format.packing.is_paired:
            high, low = np.divmod(codes, np.uint8(16))
            pair = (low, high) if self.format.packing is Packing.LOW else (high, low)
            codes = np.stack(pair, axis=2).reshape(rows, 2 * pitch)
        return codes[:, : self.tiled_shape[1]].reshape(self.shape)
