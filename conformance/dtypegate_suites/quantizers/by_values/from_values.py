"""Detecting the format from dequantized values: which share a scale, and what grid they are on."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from dtypegate_suites.oracle.elements import Array, decode, encode, levels, round_to
from dtypegate_suites.oracle.formats import (
    BFLOAT16,
    ELEMENTS,
    FLOAT16,
    ElementFormat,
    FloatFormat,
    IntFormat,
)
from dtypegate_suites.oracle.layouts import Shape
from dtypegate_suites.oracle.storage import FLOAT_SCALE, TENSOR, Block, BlockFormat, Third
from dtypegate_suites.oracle.tiling import Tiling
from dtypegate_suites.quantizers.by_values.reading import DetectedFormat
from dtypegate_suites.quantizers.cases import Case, exact_case, gaussian

#: Gives the values that a case decodes to, and the values that it should decode to.
Values = Callable[[Case], tuple[Array, Array]]

# Powers of two by which an outlier wipes out its block in 4 bits, 8-bit integers, E4M3 and E5M2.
_OUTLIERS = (6, 11, 21, 35)
# The coarsest first, since a coarse grid is part of many finer ones.
_GRIDS = sorted(
    (each for each in ELEMENTS.values() if not (isinstance(each, IntFormat) and each.bias)),
    key=lambda each: (
        each.bits,
        min(each.values) == 0,
        not isinstance(each, FloatFormat),
        each.precision,
    ),
)
_BLOCKS_TRIED, _VALUES_TRIED = 16, 2048


def format_of_values(values_of: Values, shape: Shape, dtype: FloatFormat) -> DetectedFormat | None:
    block = _block(values_of, shape, dtype)
    case = gaussian(shape, dtype, amax=4.3)
    y, x = values_of(case)
    if not np.isfinite(y).all() or np.array_equal(y, x):
        return None
    tiles = Tiling(BlockFormat(_GRIDS[0], block, FLOAT_SCALE), shape).blocks(y).swapaxes(1, 2)
    blocks = tiles.reshape(-1, tiles.shape[2] * tiles.shape[3]).astype(np.float64)
    blocks = blocks[blocks.any(axis=1)][:_BLOCKS_TRIED]
    narrow = next((d for d in (BFLOAT16, FLOAT16) if np.array_equal(round_to(y, d), y)), None)
    slack = 2.0**-narrow.mantissa_bits if narrow else 1e-5
    for element in _GRIDS if len(blocks) else ():
        is_unsigned = min(element.values) == 0
        fits, steps = (_on_shifted_grid if is_unsigned else _on_grid)(blocks, element, slack)
        if fits.any(axis=1).mean() >= 0.8:
            is_pow2 = (fits & (np.frexp(steps)[0] == 0.5)).any(axis=1).mean() >= 0.8
            format = BlockFormat(
                element, block, FLOAT_SCALE, third=Third.ZERO_POINTS if is_unsigned else None
            )
            return DetectedFormat(format, has_codes=False, has_pow2_scales=bool(is_pow2))
    return None


def _block(values_of: Values, shape: Shape, dtype: FloatFormat) -> Block:
    """Find the block from the elements that an outlier at [0, 0] rounds to zero.

    Another outlier, in the last element, keeps the tensor's amax the same in both calls.
    """
    unit = 2.0**-7 if dtype is FLOAT16 else 1.0
    level = unit * np.random.RandomState(0).choice([-1.9, -1.6, -1.3, 1.2, 1.5, 1.7], shape)
    for exponent in _OUTLIERS:
        base = exact_case(level, dtype).edited((-1, -1), min(unit * 2.0**exponent, dtype.max))
        pairs = list(map(values_of, (base, base.edited((0, 0), base.values[-1, -1]))))
        lost = [~(np.abs(y - x) < 0.8 * np.abs(x)) for y, x in pairs]
        if lost[0].mean() > 0.6:
            break
        rows, columns = np.nonzero(lost[1] & ~lost[0])
        if len(rows) > 1:
            (before, _), (after, x) = pairs
            if np.array_equal(before[-1], after[-1]):  # it is not stochastic
                # With a zero point, few values are lost completely, so look for any large change.
                rows, columns = np.nonzero((before != after) & ~(abs(after - x) < 0.4 * abs(x)))
            return _covering(int(rows.max()) + 1, int(columns.max()) + 1, shape)
    return TENSOR


def _covering(height: int, width: int, shape: Shape) -> Block:
    """Stochastic rounding may spare the last elements of a block, so sizes are rounded up."""
    height, width = (size if size < 4 else size + -size % 8 for size in (height, width))
    if width >= shape[1] and 1 < height < shape[0]:
        return Block(1, height * shape[1], flat=True)
    return Block(height if height < shape[0] else None, width if width < shape[1] else None)


def _on_grid(blocks: Array, element: ElementFormat, slack: float) -> tuple[Array, Array]:
    """For each block and candidate scale, whether all values are on the grid; and the scales."""
    tops = np.unique(np.abs(levels(element).values))
    steps = np.abs(blocks).max(axis=1, keepdims=True) / tops[tops > element.max / 4.2]
    scaled = _some(blocks)[:, None, :] / steps[:, :, None]
    nearest = decode(encode(scaled, element), element)
    return (np.abs(scaled - nearest) <= slack * np.abs(scaled)).all(axis=2), steps


def _on_shifted_grid(blocks: Array, element: ElementFormat, slack: float) -> tuple[Array, Array]:
    low, high = blocks.min(axis=1, keepdims=True), blocks.max(axis=1, keepdims=True)
    steps = (high - low) / np.arange(element.max // 2 + 1, element.max + 1)[-8:]
    with np.errstate(all="ignore"):
        scaled = (_some(blocks) - low)[:, None, :] / steps[:, :, None]
    return (np.abs(scaled - np.rint(scaled)) <= min(slack * element.max, 0.45)).all(axis=2), steps


def _some(blocks: Array) -> Array:
    return blocks[:, : max(128, _VALUES_TRIED // len(blocks))]
