"""Where blocks lie in a matrix, and where codes and scales lie in memory."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from dtypegate_suites.oracle.elements import Array
from dtypegate_suites.oracle.layouts import Shape, ceil_div
from dtypegate_suites.oracle.storage import BlockFormat


@dataclass(frozen=True)
class Tiling:
    """The geometry of one format on a matrix of one shape."""

    format: BlockFormat
    shape: Shape

    @property
    def block(self) -> Shape:
        return self.format.block.on(self.shape)

    @property
    def grid(self) -> Shape:
        """How many blocks lie down and across, partial ones included."""
        (rows, columns), (height, width) = self.shape, self.format.block
        return ceil_div(rows, height) if height else 1, ceil_div(columns, width) if width else 1

    @property
    def code_shape(self) -> Shape:
        rows, columns = self.shape
        return rows, ceil_div(columns, 2) if self.format.element.bits == 4 else columns

    @property
    def scale_shape(self) -> Shape:
        """The scales before the layout pads or reorders them."""
        return (self.shape[0], self.grid[1]) if self.format.repeats_rows else self.grid

    @property
    def scale_count(self) -> int:
        return math.prod(self.format.layout.padded(self.scale_shape))

    def block_at(self, at: Shape) -> tuple[slice, slice]:
        """The block that holds an element."""
        (height, width), (row, column) = self.block, at
        top, left = row - row % height, column - column % width
        return slice(top, top + height), slice(left, left + width)

    def scale_at(self, at: Shape) -> Shape:
        """The stored scale that serves an element."""
        return at[0] // self.scale_height, at[1] // self.block[1]

    def block_max(self, values: Array) -> Array:
        """The largest of each block's non-negative values; a partial block is zero-extended."""
        (down, across), (height, width) = self.grid, self.block
        padded = np.zeros((down * height, across * width), values.dtype)
        padded[: self.shape[0], : self.shape[1]] = values
        return np.asarray(padded.reshape(down, height, across, width).max(axis=(1, 3)))

    def per_scale(self, per_block: Array) -> Array:
        """One entry a block becomes one a stored scale."""
        if not self.format.repeats_rows:
            return per_block
        return per_block.repeat(self.block[0], axis=0)[: self.shape[0]]

    def per_element(self, per_scale: Array) -> Array:
        """One entry a stored scale becomes one an element."""
        spread = per_scale.repeat(self.scale_height, axis=0).repeat(self.block[1], axis=1)
        return spread[: self.shape[0], : self.shape[1]]

    @property
    def scale_height(self) -> int:
        """How many rows of elements one stored scale serves."""
        return 1 if self.format.repeats_rows else self.block[0]

    def scale_offsets(self) -> Array:
        """Where each scale lies in the flat output."""
        layout, (row, column) = self.format.layout, np.indices(self.scale_shape)
        return layout.offset(row, column, layout.padded(self.scale_shape))

    def store_scales(self, scales: Array) -> Array:
        """The flat output; swizzled scales are padded with zeros."""
        flat = np.zeros(self.scale_count, scales.dtype)
        flat[self.scale_offsets()] = scales
        return flat

    def store_codes(self, codes: Array) -> Array:
        """The flat output; FP4 has the even element in the low nibble."""
        if self.format.element.bits != 4:
            return codes.ravel()
        packed = codes[:, 0::2].copy()
        packed[:, : self.shape[1] // 2] += codes[:, 1::2] * np.uint8(16)
        return packed.ravel()

    def load_codes(self, flat: Array) -> Array:
        """One code an element."""
        packed = flat.reshape(self.code_shape)
        if self.format.element.bits != 4:
            return packed
        codes = np.empty((self.shape[0], 2 * packed.shape[1]), np.uint8)
        codes[:, 1::2], codes[:, 0::2] = np.divmod(packed, np.uint8(16))
        return codes[:, : self.shape[1]]
