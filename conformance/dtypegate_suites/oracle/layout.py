"""Where blocks lie in a matrix, and where codes and scales lie in memory."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dtypegate_suites.oracle.elements import Array
from dtypegate_suites.oracle.recipe import Recipe

Shape = tuple[int, int]


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def round_up(count: int, size: int) -> int:
    return ceil_div(count, size) * size


@dataclass(frozen=True)
class Layout:
    """The geometry of one recipe on a matrix of one shape."""

    recipe: Recipe
    shape: Shape
    #: NVFP4 repeats a tile's scale on each of its rows; a compact output stores it once.
    compact: bool = False

    @property
    def block(self) -> Shape:
        return self.recipe.block or (max(self.shape[0], 1), max(self.shape[1], 1))

    @property
    def grid(self) -> Shape:
        """How many blocks lie down and across, partial ones included."""
        if self.recipe.block is None:
            return 1, 1
        return ceil_div(self.shape[0], self.block[0]), ceil_div(self.shape[1], self.block[1])

    @property
    def code_shape(self) -> Shape:
        rows, columns = self.shape
        return rows, ceil_div(columns, 2) if self.recipe.element.bits == 4 else columns

    @property
    def scale_shape(self) -> Shape:
        """The scales before any swizzle or compaction."""
        return (self.shape[0], self.grid[1]) if self.recipe.family == "nvfp4" else self.grid

    @property
    def scale_count(self) -> int:
        rows, columns = self.grid if self.compact else self.scale_shape
        return (
            round_up(rows, 128) * round_up(columns, 4) if self.recipe.swizzled else rows * columns
        )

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
        if self.recipe.family != "nvfp4":
            return per_block
        return per_block.repeat(self.block[0], axis=0)[: self.shape[0]]

    def per_element(self, per_scale: Array) -> Array:
        """One entry a stored scale becomes one an element."""
        spread = per_scale.repeat(self.scale_height, axis=0).repeat(self.block[1], axis=1)
        return spread[: self.shape[0], : self.shape[1]]

    @property
    def scale_height(self) -> int:
        """How many rows of elements one stored scale serves."""
        return 1 if self.recipe.family == "nvfp4" else self.block[0]

    def scale_offsets(self) -> Array:
        """Where each scale lies in the flat output."""
        rows, columns = self.scale_shape
        row, column = np.indices((rows, columns))
        if not self.recipe.swizzled:
            return np.asarray((row // self.block[0] if self.compact else row) * columns + column)
        tile = (row // 128) * ceil_div(columns, 4) + column // 4
        return np.asarray(tile * 512 + (row % 32) * 16 + (row % 128 // 32) * 4 + column % 4)

    def store_scales(self, scales: Array) -> Array:
        """The flat output; swizzled scales are padded with zeros."""
        flat = np.zeros(self.scale_count, scales.dtype)
        flat[self.scale_offsets()] = scales
        return flat

    def store_codes(self, codes: Array) -> Array:
        """The flat output; FP4 has the even element in the low nibble."""
        if self.recipe.element.bits != 4:
            return codes.ravel()
        packed = codes[:, 0::2].copy()
        packed[:, : self.shape[1] // 2] += codes[:, 1::2] * np.uint8(16)
        return packed.ravel()

    def load_codes(self, flat: Array) -> Array:
        """One code an element."""
        packed = flat.reshape(self.code_shape)
        if self.recipe.element.bits != 4:
            return packed
        codes = np.empty((self.shape[0], 2 * packed.shape[1]), np.uint8)
        codes[:, 1::2], codes[:, 0::2] = np.divmod(packed, np.uint8(16))
        return codes[:, : self.shape[1]]
