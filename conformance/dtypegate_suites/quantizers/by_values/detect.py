"""Detecting a quantizer's format from a few calls."""

from __future__ import annotations

import contextlib
from dataclasses import replace

import numpy as np

from dtypegate_suites.oracle.elements import Array, decode, levels
from dtypegate_suites.oracle.formats import FLOAT32
from dtypegate_suites.oracle.layouts import LAYOUTS, LINEAR, ScaleLayout, Shape, round_up
from dtypegate_suites.oracle.storage import ROW, Block, BlockFormat
from dtypegate_suites.oracle.tiling import Tiling
from dtypegate_suites.quantizers.by_values import laws
from dtypegate_suites.quantizers.by_values.from_codes import format_of_codes
from dtypegate_suites.quantizers.by_values.from_values import format_of_values
from dtypegate_suites.quantizers.by_values.reading import DetectedFormat, Reading
from dtypegate_suites.quantizers.calling import Quantizer
from dtypegate_suites.quantizers.cases import Case, varied
from dtypegate_suites.quantizers.errors import Malformed, Raised, SizeMismatch
from dtypegate_suites.quantizers.outputs import Output
from dtypegate_suites.quantizers.records import pins_bytes

# Large enough for several blocks of any usual size each way, and not square.
_PROBE = (256, 1024)
_WIDE = 16384


def detect_format(quantizer: Quantizer) -> DetectedFormat | None:
    """Detect the format from the codes or, failing that, from the dequantized values."""
    case, output = _probe(quantizer)
    detected = None if output.values else format_of_codes(case, output)
    if detected:
        detected = replace(detected, format=_refined(quantizer, detected.format, case, output))
    elif output.values or _can_dequantize(quantizer):
        if not output.values:
            quantizer.read_through_dequantize()
        detected = _of_values(quantizer, case.shape)
    if detected is None:
        return None
    with contextlib.suppress(Raised, Malformed, SizeMismatch):
        case = varied(quantizer.plain.shape, case.dtype)
        first, second = (detected.read(case, quantizer(case)) for _ in range(2))
        return replace(detected, is_stochastic=_is_stochastic(first, second))
    return detected


def _probe(quantizer: Quantizer) -> tuple[Case, Output]:
    plain = quantizer.plain
    if quantizer.budget.tunes_itself:
        # Keep the width that it has tuned for. That is enough if a row has several scales.
        with contextlib.suppress(Raised):
            output = quantizer(case := varied((3 * plain.shape[0], plain.shape[1]), plain.dtype))
            detected = None if output.values else format_of_codes(case, output)
            if detected and 0 < (detected.format.block.columns or 0) < plain.shape[1]:
                return case, output
    shape = round_up(_PROBE[0], plain.shape[0]), round_up(_PROBE[1], plain.shape[1])
    with contextlib.suppress(Raised):
        return (case := varied(shape, plain.dtype)), quantizer(case)
    with contextlib.suppress(Raised):
        return (case := varied(plain.shape, plain.dtype)), quantizer(case)
    return plain, quantizer(plain)


def _can_dequantize(quantizer: Quantizer) -> bool:
    if pins_bytes(quantizer.subject.spec):
        return False
    has_method = hasattr(quantizer.result(quantizer.plain), "dequantize")
    return has_method or quantizer.subject.dequantize is not None


def _of_values(quantizer: Quantizer, shape: Shape) -> DetectedFormat | None:
    def values_of(case: Case) -> tuple[Array, Array]:
        output = quantizer(case)
        wanted = output.target.values if output.target else case.values
        return output.parts["values"].array.reshape(case.shape), wanted

    # Rounding to a narrower dtype would blur the grid.
    dtype = FLOAT32 if FLOAT32 in quantizer.all_dtypes else quantizer.all_dtypes[-1]
    try:
        return format_of_values(values_of, shape, dtype)
    except (Raised, Malformed, KeyError, ValueError):  # the last two: no values of that size
        return None


def _refined(quantizer: Quantizer, format: BlockFormat, case: Case, output: Output) -> BlockFormat:
    """Add what the first probe cannot show: a block wider than the probe, strides and padding."""
    if format.block == ROW and format.layout is LINEAR:
        with contextlib.suppress(Raised, Malformed, KeyError):
            across = quantizer(varied((2, _WIDE), case.dtype)).scales.array.size // 2
            if across > 1 and _WIDE % across == 0 and _WIDE // across >= case.shape[1]:
                format = replace(format, block=Block(1, _WIDE // across))
    seen = [(case.shape, output)]
    is_plain = _has_layout(output, Tiling(replace(format, layout=LAYOUTS["row-major"]), case.shape))
    if format.layout is LINEAR and is_plain and format.block.rows in (None, 1):
        return format
    height, width = format.block.on((1, 128))
    odd = [(5 * height, 3 * width), (case.shape[0], 3 * width), (5 * height, case.shape[1])]
    for shape in odd[-1:] if quantizer.budget.tunes_itself else odd:
        with contextlib.suppress(Raised, Malformed):
            seen.append((shape, quantizer(varied(shape, case.dtype))))
            break
    for layout in _alike(format.layout):
        if all(
            _has_layout(each, Tiling(replace(format, layout=layout), shape)) for shape, each in seen
        ):
            return format if layout.name == "row-major" else replace(format, layout=layout)
    return format


def _alike(layout: ScaleLayout) -> list[ScaleLayout]:
    """The layouts that differ from this one only in strides and padding."""
    return [
        each
        for each in LAYOUTS.values()
        if each.strides and (each.offset, each.per_word) == (layout.offset, layout.per_word)
    ]


def _has_layout(output: Output, tiling: Tiling) -> bool:
    """Whether the scales have the shape and strides that the tiling's layout asks for."""
    layout, (rows, columns) = tiling.format.layout, tiling.stored_shape
    shape = (columns, rows) if layout.is_transposed else (rows, columns // layout.per_word)
    scales = output.parts.get("scales")
    if scales is None or layout.strides is None or scales.array.shape != shape:
        return False
    wanted = layout.strides(shape)
    strides = zip(shape, scales.strides or (shape[1], 1), wanted, strict=True)
    return all(size == 1 or got == stride for size, got, stride in strides)


def _is_stochastic(first: Reading, second: Reading) -> bool:
    """Whether rounding is stochastic: values round up in proportion to their distance."""
    if not first.quantized:
        rising, _ = laws.by_size(first)
        falls = (np.diff(rising(first.y), axis=1) < 0).mean()
        gain = (first.x * first.y).sum() / (first.x * first.x).sum()
        return bool(falls > 0.01 and abs(gain - 1) < 0.05) or not np.array_equal(first.y, second.y)
    element = first.tiling.format.element
    grid, (scaled, _) = levels(element).values, laws.scaled_input(first)
    inside = (grid[0] < scaled) & (scaled < grid[-1])
    scaled, got = scaled[inside], decode(first.quantized.codes, element)[inside]
    above = np.searchsorted(grid, scaled)
    low, high = grid[above - 1], grid[above]
    near_zero, far = np.where(scaled < 0, high, low), np.where(scaled < 0, low, high)
    share = (scaled - near_zero) / (far - near_zero)
    # Test each sign separately, or always rounding down would look unbiased.
    bands = [
        (start < share) & (share < start + 0.3) & (sign * scaled > 0)
        for start in (0.1, 0.6)
        for sign in (-1, 1)
        if (sign * scaled > 0).mean() > 0.1
    ]
    is_neighbour = (got == low) | (got == high)
    return bool(bands and is_neighbour.mean() > 0.9) and all(
        band.sum() > 100 and abs((got == far)[band].mean() - share[band].mean()) < 0.08
        for band in bands
    )
