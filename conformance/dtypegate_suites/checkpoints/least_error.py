"""The least error that a format allows: each value's nearest code, under the best usual scale."""

from __future__ import annotations

import numpy as np

from dtypegate_suites.oracle.elements import Array, ceil_log2, levels
from dtypegate_suites.oracle.formats import E4M3, ElementFormat, FloatFormat
from dtypegate_suites.oracle.storage import BlockFormat
from dtypegate_suites.oracle.tiling import Tiling

_EXPONENT_BITS = 0x7F800000
# NumPy reduces short rows slowly, so blocks up to this size are laid across the rows instead.
_SHORT_BLOCK = 64


def least_error(weights: Array, format: BlockFormat, amax: float, *, powers_of_two: bool) -> float:
    """The least sum of squared errors, for whole blocks of rows. `amax` is the whole matrix's."""
    if format.block.rows is None:
        blocks, axis = weights.reshape(1, -1), 1
    else:
        tiled = Tiling(format, weights.shape).blocks(weights)
        blocks, axis = tiled.swapaxes(1, 2).reshape(-1, tiled.shape[1] * tiled.shape[3]), 1
    if blocks.shape[1] <= _SHORT_BLOCK:
        blocks, axis = np.ascontiguousarray(blocks.T), 0
    high = np.maximum(blocks.max(axis, keepdims=True), 0)
    low = np.minimum(blocks.min(axis, keepdims=True), 0)
    if format.block.rows is None:
        low, high = np.full_like(low, -amax), np.full_like(high, amax)
    element = format.element
    lowest, highest = (float(levels(element).values[end]) for end in (0, -1))
    largest = np.maximum(high, -low)
    if format.has_zero_points:
        candidates = [(high - low) / (highest - lowest)]
    elif powers_of_two or format.scale.is_power_of_two:  # the one that clips, and the next
        exponent = np.clip(ceil_log2(largest / highest), -126, 127)
        candidates = [np.ldexp(np.float32(each), exponent) for each in (0.5, 1)]
    elif format.scale.format:
        overall = amax / (highest * E4M3.max) or 1.0
        candidates = [nearest(largest / np.float32(highest * overall), E4M3) * np.float32(overall)]
    else:
        candidates = [largest / ((highest - lowest) / 2)]
    errors = []
    for candidate in candidates:
        scales = np.maximum(candidate, np.finfo(np.float32).tiny, dtype=np.float32)
        scaled = blocks / scales
        if format.has_zero_points:
            scaled += np.rint(lowest - low / scales)
        scaled -= nearest(scaled, element)
        squares = np.einsum("ij,ij->i" if axis else "ij,ij->j", scaled, scaled)
        errors.append(squares * np.square(scales.ravel(), dtype=np.float64))
    return float(np.min(errors, axis=0).sum())


def nearest(values: Array, element: ElementFormat) -> Array:
    """Round float32 values as the oracle's `encode` and `decode` do, in a tenth of the time."""
    ends = levels(element).values
    clipped = np.clip(values, ends[0], ends[-1])
    if not isinstance(element, FloatFormat):
        return np.asarray(np.rint(clipped, out=clipped))
    step: Array = (clipped.view(np.uint32) & _EXPONENT_BITS).view(np.float32)
    step = np.maximum(step, 2.0**element.emin) * 2.0**-element.mantissa_bits
    return np.asarray(np.rint(clipped / step) * step)
