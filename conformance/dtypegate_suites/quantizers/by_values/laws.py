"""The laws that hold block by block: finite, nearest, and no gross loss of accuracy.

The bounds come from measurements on 41 published quantizers; docs/quantizers.md has them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from dtypegate.authoring import Status
from dtypegate_suites.oracle.elements import Array, decode, levels, spacing
from dtypegate_suites.oracle.formats import FLOAT32, ElementFormat
from dtypegate_suites.oracle.storage import ScaleUse, Third
from dtypegate_suites.quantizers.by_values.reading import Reading

#: The amaxes of ordinary tensors.
ORDINARY = (1e-3, 1e4)
#: How far `x / scale` may be moved to make a code the nearest, as by arithmetic in bfloat16.
SLACK = 2.0**-7
#: The largest accepted error, as a multiple of the least that the format allows.
MOST_ERROR = 1.5

FINITE, NEAREST, ACCURATE = "finite", "nearest", "accurate"


class Violation(NamedTuple):
    law: str
    cause: str
    status: Status
    #: The elements at fault.
    mask: Array


def violations(reading: Reading) -> list[Violation]:
    """The broken laws, most serious first.

    A block counts under one law only. Blocks with NaN or infinity in the input are ignored.
    """
    if not reading.x.size:
        return []
    with np.errstate(all="ignore"):
        unjudged = np.isfinite(reading.block_amax)
        if reading.tiling.format.two_level and not unjudged.all():
            return []
        found = []
        for law in (_finite, _nearest, _accurate):
            for violation in law(reading, unjudged):
                if violation.mask.any():
                    found.append(violation)
                    unjudged = unjudged & ~reading.tiling.block_max(violation.mask)
    return found


def is_ordinary(amax: Array | float) -> Array:
    return np.asarray((ORDINARY[0] <= amax) & (amax <= ORDINARY[1]))


def reach(element: ElementFormat, has_zero_points: bool) -> float:
    """The code that a block's amax should get, counted from the middle of the range."""
    grid = levels(element).values
    return float(grid[-1] - grid[0]) / 2 if has_zero_points else element.max


def ideal_scales(reading: Reading) -> Array:
    format = reading.tiling.format
    return reading.block_amax / reach(format.element, format.has_zero_points)


def _finite(reading: Reading, unjudged: Array) -> Iterator[Violation]:
    amax = reading.spread(np.where(unjudged, reading.block_amax, np.nan))
    wrong = ~(reading.error <= finite_bound(reading, amax)) & ~np.isnan(amax)
    if not wrong.any():
        return
    lost, zeros = wrong & ~np.isfinite(reading.y), amax == 0
    # NaN from one zero block may reach the others through a scale that they share.
    beyond = wrong & ~zeros & reading.spread(_is_beyond_the_type(reading))
    if reading.detected.is_stochastic and not reading.quantized:
        # The scale may have a floor that we cannot see, and a tiny value may round up a whole step.
        beyond |= wrong & ~lost & ~zeros & (amax < ORDINARY[0])
    if reading.tiling.format.has_zero_points:
        # A tiny block under a floored scale has one code, whose value may have the other sign.
        beyond |= wrong & (amax < ORDINARY[0]) & (np.abs(reading.y) <= amax) & ~zeros
    yield Violation(FINITE, "nan-from-zeros", Status.FAIL, lost & zeros)
    yield Violation(FINITE, "not-finite", Status.FAIL, lost & ~zeros & ~beyond)
    has_nan = reading.spread(reading.tiling.block_max(lost))
    yield Violation(FINITE, "far-off", Status.FAIL, wrong & ~has_nan & ~beyond)
    yield Violation(FINITE, "beyond-scale-type", Status.WARN, beyond)


def finite_bound(reading: Reading, amax: Array) -> Array:
    """The largest allowed error: the block's amax, plus the rounding of the result itself."""
    bound, quantized = amax * (1 + SLACK) + 2 * reading.slack, reading.quantized
    if quantized is None:
        return np.asarray(bound + (1e-6 if reading.tiling.format.has_zero_points else 0))
    format, spread = quantized.tiling.format, quantized.tiling.per_element
    if format.third is Third.OFFSETS:
        bound = bound + 2 * SLACK * np.nan_to_num(np.abs(spread(quantized.third)), posinf=0)
    if reading.detected.is_stochastic:
        step = np.nan_to_num(np.abs(spread(quantized.steps(np.float64))), posinf=0)
        bound = np.where(amax > 0, np.maximum(bound, step * format.element.smallest), 0)
    return np.asarray(bound)


def _is_beyond_the_type(reading: Reading) -> Array:
    """Extreme blocks whose scale, or its inverse, is not a normal number of its type."""
    dtype, scales = reading.scale_dtype, ideal_scales(reading)
    lowest = max(2.0**dtype.emin, 1 / dtype.max)
    beyond = (scales < lowest) | (scales > dtype.max)
    if reading.tiling.format.two_level or not reading.quantized:
        beyond |= reading.amax / reading.tiling.format.full_range < 2.0**FLOAT32.emin
    # In the dtype's last binade, rounding an amax up or taking a range overflows.
    beyond |= reading.amax > reading.case.dtype.max / 2
    return np.asarray(beyond & ~is_ordinary(reading.block_amax))


def _nearest(reading: Reading, unjudged: Array) -> Iterator[Violation]:
    if not is_ordinary(reading.amax):
        return
    judged = reading.spread(unjudged & (reading.block_amax > reading.amax * 2.0**-20))
    if reading.quantized:
        yield Violation(NEAREST, "not-nearest", Status.FAIL, not_nearest(reading) & judged)
    elif not reading.detected.is_stochastic:
        yield Violation(NEAREST, "not-nearest", Status.FAIL, _nearer_to_another(reading) & judged)


def not_nearest(reading: Reading) -> Array:
    assert reading.quantized is not None
    codes, (scaled, slack) = reading.quantized.codes, scaled_input(reading)
    ranges = code_ranges(reading.tiling.format.element, reading.detected.is_stochastic)
    low, high = (ends.take(codes, mode="wrap") for ends in ranges)
    with np.errstate(invalid="ignore"):
        return np.asarray(((scaled + slack < low) | (scaled - slack > high)) & np.isfinite(scaled))


def scaled_input(reading: Reading) -> tuple[Array, Array]:
    """`x / scale` in the units of the codes, and how far it may be moved."""
    quantized = reading.quantized
    assert quantized is not None
    format, spread = quantized.tiling.format, quantized.tiling.per_element
    steps = quantized.steps(np.float64)
    slack = np.full(steps.shape, SLACK)
    if not format.scale.is_byte and not reading.detected.has_e4m3_scales:
        # Storing a scale rounds it, which matters if it is subnormal in its type.
        stored = np.abs(quantized.scales.astype(np.float64))
        is_subnormal = stored < 2.0**reading.scale_dtype.emin
        with np.errstate(all="ignore"):
            slack += np.where(is_subnormal, reading.scale_dtype.smallest / stored, 0)
    with np.errstate(all="ignore"):
        scaled = reading.x / spread(steps)
        of_op = reading.slack / np.abs(spread(steps)) if reading.output.target else 0
        if not format.has_zero_points:
            return scaled, spread(slack) * np.abs(scaled) + of_op
        zero = spread(
            quantized.third if format.third is Third.ZERO_POINTS else -quantized.third / steps
        )
        size = np.maximum(np.maximum(np.abs(scaled), np.abs(zero)), np.abs(scaled + zero))
        return scaled + zero, spread(slack) * size + of_op


def code_ranges(element: ElementFormat, is_stochastic: bool) -> tuple[Array, Array]:
    """For each code, the least and the greatest value that may round to it."""
    grid = levels(element)
    below, above = (grid.values[:-1], grid.values[1:]) if is_stochastic else (grid.midpoints,) * 2
    low, high = np.append(-np.inf, below), np.append(above, np.inf)
    low[grid.values <= -element.max] = -np.inf  # integers are often clamped to a symmetric range
    place = np.searchsorted(grid.values, decode(np.arange(2**element.bits), element))
    return low.take(place, mode="clip"), high.take(place, mode="clip")


def by_size(reading: Reading) -> tuple[Callable[[Array], Array], Array]:
    """A function that gives one row per block, sorted by input; and each entry's flat index."""
    tiling = reading.tiling

    def rows(values: Array, fill: float) -> Array:
        tiles = tiling.blocks(values, fill).swapaxes(1, 2)
        return tiles.reshape(-1, tiles.shape[2] * tiles.shape[3])

    order = np.argsort(rows(reading.x, np.nan), axis=1)
    index = np.take_along_axis(
        rows(np.arange(reading.x.size).reshape(reading.x.shape), -1), order, 1
    )
    return lambda values: np.append(values.ravel(), np.nan)[index], index


def value_slack(reading: Reading) -> Array:
    """Without codes: how much nearer another element's value may be to an input than its own is."""
    size = (
        reading.spread(reading.block_amax) if reading.tiling.format.has_zero_points else reading.x
    )
    rounding = spacing(reading.x, reading.value_dtype or FLOAT32)
    return np.asarray(2 * (SLACK * np.abs(size) + reading.slack) + rounding)


def _nearer_to_another(reading: Reading) -> Array:
    """The inputs that are nearer to another decoded value of their block than to their own."""
    rising, index = by_size(reading)
    x, y, slack = rising(reading.x), rising(reading.y), rising(value_slack(reading))
    wrong = np.zeros(reading.x.size + 1, bool)
    for own, other in ((np.s_[:, 1:], np.s_[:, :-1]), (np.s_[:, :-1], np.s_[:, 1:])):
        gain = np.abs(y[own] - x[own]) - np.abs(y[other] - x[own])
        wrong[index[own][gain > 2 * slack[own]]] = True
    return wrong[:-1].reshape(reading.x.shape)


def _accurate(reading: Reading, unjudged: Array) -> Iterator[Violation]:
    judged = (
        unjudged
        & is_ordinary(reading.amax)
        & is_ordinary(reading.block_amax)
        & fits_the_type(reading)
    )
    if reading.tiling.format.two_level or not reading.quantized:
        judged &= reading.block_amax > reading.amax * 2.0**-12
    squares = reading.tiling.blocks(reading.error**2).sum(axis=(1, 3))
    wrong = judged & (squares > most_block_error(reading) ** 2)
    if not wrong.any():
        return
    worst = reading.spread(wrong) & (
        reading.error == reading.spread(reading.tiling.block_max(reading.error))
    )
    largest = reading.spread(reading.tiling.block_max(np.abs(reading.y)))
    is_cut = (
        (largest > 0) & (np.abs(reading.y) >= largest / 2) & (np.abs(reading.x) > np.abs(reading.y))
    )
    if reading.quantized:
        grid = levels(reading.tiling.format.element).values
        codes = decode(reading.quantized.codes, reading.tiling.format.element)
        is_cut = (codes >= grid[-1]) | (codes <= max(grid[0], -grid[-1]))
    yield Violation(ACCURATE, "clipped", Status.FAIL, worst & is_cut)
    yield Violation(ACCURATE, "inaccurate", Status.FAIL, worst & ~is_cut)


def fits_the_type(reading: Reading) -> Array:
    """The blocks whose ideal scale the scale's type can hold to within a few percent."""
    scales, dtype, format = ideal_scales(reading), reading.scale_dtype, reading.tiling.format
    if reading.quantized and format.scale_use is not ScaleUse.MULTIPLIES:
        scales = reading.block_amax if format.scale_use is ScaleUse.AMAX else 1 / scales
    return np.asarray((16 * dtype.smallest <= scales) & (scales <= dtype.max))


def most_block_error(reading: Reading) -> Array:
    """For each block, a bound on the norm of the error under any reasonable choice of scale.

    It takes the worst rounding for every element, under the coarsest and the finest scale in use.
    """
    element, size = reading.tiling.format.element, np.abs(reading.x)
    finest, coarsest = (0.7, 3.6) if reading.detected.has_pow2_scales else (0.9, 1.1)
    rounding = np.maximum(
        size * 2.0 ** -(element.precision + 1),
        reading.spread(ideal_scales(reading) * (coarsest * element.smallest / 2)),
    )
    if not (reading.tiling.format.has_zero_points or reading.detected.is_stochastic):
        rounding = np.minimum(rounding, size)  # 0 is a code
    if reading.tiling.format.has_zero_points or reading.value_dtype:
        rounding += size * SLACK
    worst = np.maximum(rounding, size - reading.spread(finest * reading.block_amax)) + reading.slack
    margin = 2 if reading.detected.is_stochastic else MOST_ERROR
    return np.asarray(margin * np.sqrt(reading.tiling.blocks(worst**2).sum(axis=(1, 3))))
