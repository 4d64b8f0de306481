"""The inputs on which the laws on values are tried, in each dtype that the quantizer takes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from dtypegate_suites.oracle.elements import Array
from dtypegate_suites.oracle.formats import FloatFormat
from dtypegate_suites.oracle.tiling import Tiling
from dtypegate_suites.quantizers.by_values.laws import ORDINARY
from dtypegate_suites.quantizers.cases import Case, exact_case, gaussian, varied

if TYPE_CHECKING:
    from dtypegate_suites.quantizers.judged import Judged

#: Just inside the ordinary range, whatever the dtype rounds them to.
ORDINARY_AMAXES = np.geomspace(ORDINARY[0] * 1.01, ORDINARY[1] * 0.99, 15).tolist()
_MOST_OUTLIER_TENSORS = 8


def ordinary(judged: Judged) -> Iterator[Case]:
    """Typical data, every bfloat16 value under one scale, amaxes across a binade, and outliers."""
    tiling = Tiling(judged.format, judged.shape)
    for dtype in judged.quantizer.all_dtypes:
        yield varied(judged.shape, dtype)
        yield from (gaussian(judged.shape, dtype, amax) for amax in ORDINARY_AMAXES[::2])
        for matrices in (_dense, _near_the_top, _falling, _one_sided, _outliers):
            yield from (exact_case(matrix, dtype) for matrix in matrices(tiling))


def extreme(judged: Judged) -> Iterator[Case]:
    """Zeros, and magnitudes from the least that a dtype holds to the greatest."""
    tiling = Tiling(judged.format, judged.shape)
    zeroed = _per_block(tiling, np.resize([0, 1, 1, -0.0, 1], tiling.grid))
    for dtype in judged.quantizer.all_dtypes:
        everyday = gaussian(judged.shape, dtype, 1.0)
        for factor in (zeroed, 0.0):
            yield everyday.with_values(np.abs(everyday.values) * np.float32(factor))
        yield Case(np.zeros(judged.shape, np.float32), dtype).edited((0, 0), 1.0)
        for amax in unusual_amaxes(dtype, every=6):
            yield gaussian(judged.shape, dtype, amax)
        for exponents in ((0, -24), (dtype.emax - 2, dtype.emin)):
            powers = np.exp2(np.linspace(*exponents, np.prod(tiling.grid))).reshape(tiling.grid)
            yield exact_case(everyday.values * _per_block(tiling, powers), dtype)


def unusual_amaxes(dtype: FloatFormat, every: int) -> list[float]:
    """Sorted amaxes outside the ordinary range, densest near the limits of dtypes and scales."""
    lowest, highest = np.log2(max(dtype.smallest, 2.0**-140)), dtype.emax
    exponents = {*np.arange(lowest, highest, every), *range(-24, 16, 2), *range(-130, -110, 3)}
    amaxes = [1.3 * 2.0**each for each in sorted(exponents) if lowest <= each < highest]
    return [
        each
        for each in [*amaxes, dtype.max / 2.1, dtype.max]
        if not ORDINARY[0] <= each <= ORDINARY[1]
    ]


def _per_block(tiling: Tiling, factors: Array) -> Array:
    return tiling.per_element(tiling.per_scale(factors))


def _places(tiling: Tiling) -> tuple[Array, Array, Array]:
    """For each element: its block's number, and its row and column within the block."""
    row, column = (index.reshape(tiling.shape) for index in np.indices(tiling.tiled_shape))
    height, width = tiling.block
    return row // height * tiling.grid[1] + column // width, row % height, column % width


def _dense(tiling: Tiling) -> Iterator[Array]:
    _, row, column = _places(tiling)
    largest = tiling.format.element.max
    top = largest * 2.0 ** -np.ceil(max(np.log2(largest / ORDINARY[1]), 0))
    magnitudes = np.outer(np.exp2(np.arange(-20, 14)), 1 + np.arange(128) / 128).ravel()
    for amax in (top, 1.9921875):
        below = magnitudes[magnitudes <= amax]
        values = np.resize(
            np.random.RandomState(0).permutation([*below, *-below, 0.0]), tiling.shape
        )
        yield np.where((row == 0) & (column == 0), amax, values)


def _near_the_top(tiling: Tiling) -> Iterator[Array]:
    """Values near the amax, which pass the largest code if the scale was rounded down."""
    random = np.random.RandomState(1)
    values = random.uniform(0.7, 1, tiling.shape) * random.choice([-1, 1], tiling.shape)
    tensors = -(-8 // int(np.prod(tiling.grid)))
    for amaxes in np.linspace(2, 1, tensors * np.prod(tiling.grid)).reshape(tensors, *tiling.grid):
        yield values * _per_block(tiling, amaxes)


def _falling(tiling: Tiling) -> Iterator[Array]:
    """Blocks of falling magnitude. In a two-level format, the later ones get subnormal scales."""
    powers = np.exp2(np.linspace(10, -9, np.prod(tiling.grid))).reshape(tiling.grid)
    yield np.random.RandomState(2).standard_normal(tiling.shape) * _per_block(tiling, powers)


def _one_sided(tiling: Tiling) -> Iterator[Array]:
    """Data of one sign: as after a ReLU, with a large bias, or as a norm's initial weights."""
    values = np.random.RandomState(3).standard_normal(tiling.shape)
    yield from (np.maximum(values, 0), -np.abs(values), 5 + values / 4, np.ones(tiling.shape))


def _outliers(tiling: Tiling) -> Iterator[Array]:
    """One outlier per block, moved so that it visits each row and column of a block."""
    (number, row, column), (height, width) = _places(tiling), tiling.block
    blocks, turns = int(np.prod(tiling.grid)), max(height, width)
    background = np.random.RandomState(4).standard_normal(tiling.shape).clip(-3, 3)
    tensors = min(-(-turns // blocks), _MOST_OUTLIER_TENSORS)
    for start in np.linspace(0, max(turns - blocks, 0), tensors).astype(int):
        turn = (number + start) % turns
        here = (row == turn * height // turns) & (column == turn * width // turns)
        for sign in (-1, 1):
            yield np.where(here, sign * 40 * max(1, (height * width) ** 0.5 / 4), background)
