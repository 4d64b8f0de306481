"""Learning whether a kernel multiplies or divides by its scale, or how many steps it needs."""

from __future__ import annotations

import contextlib
import math
from dataclasses import replace
from typing import Any

import numpy as np

from dtypegate_suites.oracle.elements import levels
from dtypegate_suites.oracle.formats import E4M3, ELEMENTS, IntFormat
from dtypegate_suites.oracle.storage import BlockFormat, ScaleUse, Third
from dtypegate_suites.quantizers.by_values.from_codes import format_of_codes
from dtypegate_suites.quantizers.by_values.reading import DetectedFormat, Reading
from dtypegate_suites.quantizers.calling import Quantizer
from dtypegate_suites.quantizers.cases import Case, gaussian, varied
from dtypegate_suites.quantizers.errors import Malformed, Raised, SizeMismatch
from dtypegate_suites.quantizers.ops import calls
from dtypegate_suites.quantizers.ops.binding import Binding
from dtypegate_suites.quantizers.ops.parsing import STATIC
from dtypegate_suites.quantizers.ops.reach import reach_of
from dtypegate_suites.quantizers.outputs import Output
from dtypegate_suites.quantizers.raw import named_parts, to_numpy

# A scale under which values saturate or all but vanish. Kernels take a far smaller one for 0.
_FAR = 2.0**18
# The mean relative error of a format that the input fits.
_DECODES = 0.15
# Enough steps to flush a short history that does not start at zero.
_MOST_STEPS = 34


def calibrated(quantizer: Quantizer) -> Binding:
    case = varied(quantizer.plain.shape, quantizer.plain.dtype)
    if quantizer.binding.declared.scheme != STATIC:
        return quantizer.binding.changed("", steps=[1] * (1 + _steps_to_settle(quantizer, case)))
    parts = quantizer.result(case, named_parts)
    binding = quantizer.binding
    if list(parts) == ["values"] and (of_values := _for_values(quantizer, case)):
        return of_values
    has_blocks = list(parts) == ["codes", "scales"] and to_numpy(parts["scales"]).size > 1
    binding = binding.changed("", appends=list(parts) == ["values"] or has_blocks)
    with contextlib.suppress(Raised, SizeMismatch, Malformed):
        return _for_codes(quantizer.bound_to(binding), case)
    return _by_amax(binding, E4M3.max, is_inverse=False)


def _by_amax(binding: Binding, top: float, *, is_inverse: bool) -> Binding:
    flags = {"is_inverse": is_inverse, "appends": binding.settings.get("appends")}
    chosen: dict[str, Any] = {name: True for name, is_set in flags.items() if is_set}
    return binding.wrapped(calls.with_given_scale, top=top, **chosen)


def _under(quantizer: Quantizer, case: Case, **settings: float) -> Output:
    return quantizer.bound_to(quantizer.binding.changed("", **settings))(case)


def _for_values(quantizer: Quantizer, case: Case) -> Binding | None:
    """Calibrate a kernel that returns dequantized values. None if its one array holds codes."""
    for scale, is_inverse in ((1 / _FAR, False), (_FAR, True)):
        with contextlib.suppress(Raised, Malformed):
            values = _under(quantizer, case, reach=scale).parts["values"].array
            largest = float(np.abs(values).max())
            if not np.isfinite(largest):  # it does not saturate
                return _by_amax(quantizer.binding, E4M3.max, is_inverse=is_inverse)
            # Codes that nearly vanish are small too, but few of them are the largest.
            if 0 < largest < 1 and (np.abs(values) >= largest / 2).mean() > 0.25:
                top = _nearer_end(float(values.min()), float(values.max())) * _FAR
                return _by_amax(quantizer.binding, top, is_inverse=is_inverse)
    return None


def _nearer_end(lowest: float, highest: float) -> float:
    """The range on the shorter side of zero, or on the other side if that one is empty."""
    return min(-lowest, highest) if lowest < 0 < highest else max(-lowest, highest)


def _under_unit_scale(quantizer: Quantizer, case: Case) -> Reading:
    """Detect the format under a scale of 1, where multiplying and dividing are the same."""
    readings = []
    # These fit the ranges of 4-bit codes, and of a kernel that takes the scale for the amax.
    for scaled in (case, *(gaussian(case.shape, case.dtype, amax) for amax in (12, 1.5))):
        if detected := format_of_codes(scaled, output := quantizer(scaled)):
            readings.append(detected.read(scaled, output))
            if _relative_error(readings[-1]) < _DECODES:
                break
    if not readings:
        raise SizeMismatch
    return min(readings, key=_relative_error)


def _relative_error(reading: Reading) -> float:
    return reading.total_error() / float(np.abs(reading.x).sum())


def _for_codes(quantizer: Quantizer, case: Case) -> Binding:
    reading = _under_unit_scale(quantizer, case)
    detected, output, case = reading.detected, reading.output, reading.case
    if math.isclose(reach_of(reading), 1, rel_tol=1e-3) and detected.format.element.max > 1:
        return _by_amax(quantizer.binding, 1, is_inverse=False)  # it is given the amax
    format = _with_all_its_codes(quantizer, case, detected.format)
    top = format.element.max * (
        E4M3.max if detected.has_e4m3_scales and "third" in output.parts else 1
    )
    top = format.element.max * E4M3.max if "global_scale" in output.parts else top
    if format.third is Third.ZERO_POINTS and (zeros := output.third(format)):
        grid, zero = levels(format.element).values, float(zeros.numbers[0])
        top = _nearer_end(float(grid[0]) - zero, float(grid[-1]) - zero)
    reach = float(np.abs(reading.x).mean())
    wanted = reading.x.clip(-reach, reach)

    def error(is_inverse: bool) -> float:
        """The error under a scale that clips. Without clipping, floats decode well either way."""
        clipped = _under(quantizer, case, top=top, reach=reach, is_inverse=is_inverse)
        return min(
            float(
                np.nan_to_num(
                    np.abs(DetectedFormat(each).read(case, clipped).y - wanted), nan=reach
                ).sum()
            )
            for each in _directions(format, quantizer.binding, top)
        )

    return _by_amax(quantizer.binding, top, is_inverse=error(True) < error(False) / 2)


def _with_all_its_codes(quantizer: Quantizer, case: Case, format: BlockFormat) -> BlockFormat:
    """Under the scale 1, small numbers make wide integers look narrow, and unsigned ones signed."""
    element = format.element
    if not isinstance(element, IntFormat) or element.bias or format.packing.is_paired:
        return format
    codes = np.stack(
        [_under(quantizer, case, reach=scale).codes.numbers for scale in (1 / 256, 256)]
    )
    bias = 0 if format.has_zero_points and codes.min() >= 0 else None
    fitting = [
        each
        for each in ELEMENTS.values()
        if isinstance(each, IntFormat)
        and each.bias == bias
        and each.max >= max(codes.max(), element.max)
    ]
    return replace(format, element=min(fitting, key=lambda each: each.bits, default=element))


def _directions(format: BlockFormat, binding: Binding, top: float) -> list[BlockFormat]:
    """The ways to read the tensor's scale. One that we append to the result always multiplies."""
    count = 1 if binding.settings.get("appends") else 2
    if top > format.element.max and not format.has_zero_points:
        return [replace(format, third=way) for way in (Third.MULTIPLIES, Third.DIVIDES)[:count]]
    return [
        replace(format, scale_use=way) for way in (ScaleUse.MULTIPLIES, ScaleUse.DIVIDES)[:count]
    ]


def _steps_to_settle(quantizer: Quantizer, case: Case) -> int:
    """How many steps on one input it takes for the scale to stop changing."""
    last = 1
    for factor in (2.0**-12, 1):
        binding = quantizer.binding.wrapped(calls.every_step, steps=[factor] * _MOST_STEPS)
        with contextlib.suppress(Raised):
            seen = quantizer.bound_to(binding).result(case)
            last = max([last, *(n for n in range(1, len(seen)) if _moves(seen[n - 1], seen[n]))])
    return last


def _moves(before: object, after: object) -> bool:
    """Whether the scale changed. Codes are ignored, since stochastic rounding changes them."""
    last = (list(named_parts(each).values())[-1] for each in (before, after))
    old, new = (float(np.abs(to_numpy(each)).max()) for each in last)
    return not math.isclose(old, new, rel_tol=0.01)
