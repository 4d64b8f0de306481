"""Error and gain over a whole tensor, beside what nearest rounding in the same format gives."""

from __future__ import annotations

import math

import numpy as np

from dtypegate_suites.oracle.elements import Array, decode, encode, levels, round_to
from dtypegate_suites.oracle.formats import E4M3
from dtypegate_suites.quantizers.by_values import laws
from dtypegate_suites.quantizers.by_values.reading import Reading

#: How far the gain may lie from nearest rounding's.
MOST_BIAS = 0.005


def relative_error(reading: Reading, y: Array) -> float:
    unit = reading.amax  # or the squares of huge and tiny tensors would leave float64
    return math.sqrt((((y - reading.x) / unit) ** 2).sum() / ((reading.x / unit) ** 2).sum())


def gain(reading: Reading, y: Array) -> float:
    return float((y * reading.x).sum() / (reading.x * reading.x).sum())


def least_error(reading: Reading) -> float:
    """The error of nearest rounding under scales from the amax. A scale search may beat it."""
    least = min(relative_error(reading, y) for y in _references(reading))
    least = max(least, 2.0 ** -(reading.tiling.format.element.precision + 4))  # ignore a lucky fit
    if reading.output.target:  # an op's roundings, each spread evenly over its bound
        least = math.hypot(least, relative_error(reading, reading.x + reading.slack) / 2)
    return least * math.sqrt(2) if reading.detected.is_stochastic else least


def gain_range(reading: Reading) -> tuple[float, float]:
    """The range of gains of unbiased rounding, under the result's scales or typical ones."""
    if not reading.quantized:
        gains = [gain(reading, y) for y in _references(reading, with_coarse=True)]
        fitted = 1 - relative_error(reading, reading.y) ** 2  # least squares shrinks by this much
        return min(*gains, fitted), max(*gains, 1)
    element, (scaled, _) = reading.tiling.format.element, laws.scaled_input(reading)
    grid = levels(element).values
    wanted = scaled.clip(grid[0], grid[-1])
    if not reading.detected.is_stochastic:
        wanted = decode(encode(wanted, element), element)
    steps = reading.tiling.per_element(reading.quantized.steps(np.float64))
    got = decode(reading.quantized.codes, element)
    # A symmetric clamp of an integer is as good as the full one.
    wanted = np.where((wanted < -element.max) & (got == -element.max), got, wanted)
    ideal = gain(reading, reading.y + np.nan_to_num((wanted - got) * steps))
    return ideal, ideal


def share_of_range(reading: Reading) -> float | None:
    """How much of the codes' range the result uses."""
    if not reading.quantized:
        return None
    element = reading.tiling.format.element
    got, grid = decode(reading.quantized.codes, element), levels(element).values
    if reading.tiling.format.has_zero_points:
        return float(np.ptp(got) / np.ptp(grid))
    return float(np.abs(got).max() / element.max)


def _references(reading: Reading, *, with_coarse: bool = False) -> list[Array]:
    format, tiling = reading.tiling.format, reading.tiling
    element, scales, low = format.element, laws.ideal_scales(reading), np.zeros(1)
    if format.has_zero_points:
        grid = levels(element).values
        bottom, top = (tiling.block_max(np.maximum(sign * reading.x, 0)) for sign in (-1, 1))
        scales = (top + bottom) / np.ptp(grid)
        low = reading.spread(np.rint(bottom / np.maximum(scales, 1e-300)) + grid[0])
    options = [scales]
    if reading.detected.has_pow2_scales:
        up = np.ceil(np.log2(np.maximum(scales, 1e-300)))
        down = np.floor(np.log2(np.maximum(reading.block_amax, 1e-300))) - element.emax
        exponents = [up, np.minimum(down, up), *([up + 1] if with_coarse else [])]
        options = [np.exp2(np.maximum(each, -127)) for each in exponents]
    elif reading.detected.has_e4m3_scales and format.two_level:
        unit = scales.max() / E4M3.max
        options = [round_to(scales / unit, E4M3) * unit]
    references = []
    for option in options:
        steps = reading.spread(np.maximum(option, 1e-300))
        y = (decode(encode(reading.x / steps + low, element), element) - low) * steps
        references.append(round_to(y, reading.value_dtype) if reading.value_dtype else y)
    return references
