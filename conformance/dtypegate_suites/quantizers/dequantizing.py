"""Checking a dequantize function against the codes and scales that it is given."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from dtypegate.authoring import Finding, Status, describe
from dtypegate_suites.oracle.elements import Array, decode, spacing
from dtypegate_suites.oracle.formats import FLOAT32, INPUTS
from dtypegate_suites.quantizers.by_values import laws
from dtypegate_suites.quantizers.by_values.reading import Reading
from dtypegate_suites.quantizers.cases import Case, Position, literal
from dtypegate_suites.quantizers.errors import Crashed, Malformed, Raised, SizeMismatch
from dtypegate_suites.quantizers.judged import Judged
from dtypegate_suites.quantizers.lazy import torch
from dtypegate_suites.quantizers.outputs import read_output, read_part
from dtypegate_suites.quantizers.raw import named_parts
from dtypegate_suites.quantizers.shrink import shrink

# Three float32 factors may be multiplied in any order.
_FLOAT32_SLACK = 2.0**-21


class _Restored(NamedTuple):
    reading: Reading
    actual: Array
    #: What the rounding to the result's dtype may change.
    rounding: Array
    overflows: Array

    def bound(self, slack: float) -> Array:
        reading = self.reading
        size = (
            reading.spread(reading.block_amax)
            if reading.tiling.format.has_zero_points
            else reading.y
        )
        return np.asarray(self.rounding + slack * np.abs(size))

    def wrong(self, slack: float) -> Array:
        wanted = self.reading.y
        with np.errstate(invalid="ignore"):
            is_right = (np.abs(self.actual - wanted) <= self.bound(slack)) | (self.actual == wanted)
        return np.asarray(~(is_right | self.overflows | (np.isnan(wanted) & np.isnan(self.actual))))


class _NoValues(Exception):
    def __init__(self, cause: str, message: str) -> None:
        super().__init__(message)
        self.cause = cause


def judge_dequantize(judged: Judged, cases: Iterable[tuple[Case, int | None]]) -> Iterator[Finding]:
    """Judge each case. One that comes with a byte has all its scales replaced by that byte."""
    found: dict[tuple[str, Status], Finding] = {}
    exact = max(judged.quantizer.subject.spec.tolerance, _FLOAT32_SLACK)
    for case, forced in cases:
        is_plain = not case.view and not np.mod(case.shape, judged.unit).any()
        try:
            restored = _restore(judged, case, forced)
        except Crashed:
            break
        except (Raised, Malformed, SizeMismatch):
            continue  # the other checks report what quantizing does
        except _NoValues as error:
            lines = [
                *_statements(judged, forced),
                "assert to_numpy(restored).size == to_numpy(x).size",
            ]
            status = Status.FAIL if is_plain else Status.WARN
            failure = Finding(
                status, str(error), cause=error.cause, repro=judged.quantizer.program(case, *lines)
            )
            found.setdefault((error.cause, status), failure)
            continue
        is_usual = judged.pinned or (
            forced is None
            and laws.is_ordinary(restored.reading.amax)
            and np.isfinite(case.values).all()
        )
        slack, status = max(exact, laws.SLACK), Status.FAIL if is_usual else Status.WARN
        if judged.pinned and not restored.wrong(slack).any():
            slack, status = exact, Status.WARN  # as by arithmetic in bfloat16
        if (
            restored.wrong(slack).any()
            and (key := (_cause(restored, slack)[0], status)) not in found
        ):
            found[key] = _finding(judged, restored, forced, slack, status)
        if any(status is Status.FAIL for _, status in found):
            break
    failures = [each for each in found.values() if each.status is Status.FAIL]
    return iter(failures or found.values())


def _statements(judged: Judged, forced: int | None) -> list[str]:
    quantizer, lines = judged.quantizer, ["result = quantize(x)"]
    if forced is not None:
        lines.append(
            f"{quantizer(quantizer.plain).scales.source}.view(torch.uint8).fill_({forced})"
        )
    return [*lines, f"restored = {quantizer.dequantize_call}"]


def _restore(judged: Judged, case: Case, forced: int | None) -> _Restored:
    quantizer = judged.quantizer
    repro = quantizer.program(case, *_statements(judged, forced))
    result: Any = quantizer.result(case)
    if forced is not None:
        named_parts(result)["scales"].view(torch.uint8).fill_(forced)
    reading = judged.detected.read(case, read_output(result))
    if not quantizer.context.attempt(f"dequantizing {case}", repro, cause="dequantizing"):
        raise Crashed
    try:
        part = read_part(quantizer.dequantize(result), "restored")
    except Malformed:
        part = None
    except Exception as error:
        quantizer.require_device(error, f"dequantizing {case}", repro)
        raise _NoValues(
            "raises:dequantizing", f"dequantizing {case} raises {describe(error)}"
        ) from None
    if part is None or not part.is_float or part.array.size != case.values.size:
        raise _NoValues(
            "dequantize-size", f"dequantizing {case} does not give a tensor of that size"
        )
    dtype, quantized = INPUTS.get(part.dtype, FLOAT32), reading.quantized
    assert quantized is not None
    with np.errstate(all="ignore"):
        # A product of scales may be rounded to a float32 subnormal before it meets the code.
        codes = np.abs(decode(quantized.codes, quantized.tiling.format.element))
        rounding = spacing(np.nan_to_num(reading.y), dtype) / 2 + 2.0**-149 * np.nan_to_num(codes)
        overflows = np.abs(reading.y) > dtype.max
        if quantized.tiling.format.two_level:
            overflows |= not 2.0**-100 < abs(quantized.tensor_factor(np.float64)) < 2.0**100
    return _Restored(reading, part.array.reshape(case.shape), rounding, overflows)


def _finding(
    judged: Judged, first: _Restored, forced: int | None, slack: float, status: Status
) -> Finding:
    def fails(case: Case, at: Position) -> bool:
        try:
            return bool(_restore(judged, case, forced).wrong(slack)[at])
        except (Raised, Malformed, SizeMismatch, _NoValues):
            return False

    row, column = (int(index) for index in np.argwhere(first.wrong(slack))[0])
    case, at = shrink(first.reading.case, (row, column), judged.format, judged.unit, fails)
    restored = _restore(judged, case, forced)
    quantized, wanted, actual = (
        restored.reading.quantized,
        restored.reading.y[at],
        restored.actual[at],
    )
    assert quantized is not None
    test = f"abs(value - {literal(wanted)}) <= {literal(restored.bound(slack)[at])}"
    lines = [
        f"value = float(to_numpy(restored).ravel()[{at[0] * case.shape[1] + at[1]}])",
        f'assert {"value != value" if np.isnan(wanted) else test}, f"the value is {{value}}"',
    ]
    cause, text = _cause(first, slack)
    scale = quantized.scales[quantized.tiling.scale_at(at)]
    return Finding(
        status,
        f"{text}; the code {quantized.codes[at]:#04x} under the scale {scale!s} gives "
        f"{actual!s}, not {wanted:.8g}",
        cause=cause,
        sides={"input": str(case), "expected": f"{wanted:.8g}", "actual": str(actual)},
        repro=judged.quantizer.program(case, *_statements(judged, forced), *lines),
        remedy=_REMEDIES.get(cause, ""),
    )


_REMEDIES = {
    "dequantize-nibbles": "Unpack the nibbles in the order in which they were packed.",
    "dequantize-value": "Decode each code with its own block's scale, in partial blocks too.",
}


def _cause(restored: _Restored, slack: float) -> tuple[str, str]:
    reading, wrong, actual = restored.reading, restored.wrong(slack), restored.actual
    quantized, wanted = reading.quantized, reading.y
    assert quantized is not None
    if np.isnan(wanted[wrong]).all():
        return "dequantize-nan", "dequantizing loses NaN"
    if not np.isfinite(actual[wrong]).any():
        return "dequantize-not-finite", "dequantizing gives NaN or infinity for a finite value"
    if quantized.tiling.format.packing.is_paired and wanted.shape[1] % 2 == 0:
        swapped = wanted.reshape(-1, 2)[:, ::-1].reshape(wanted.shape)
        if np.allclose(actual, swapped, rtol=1e-2, atol=0):
            return "dequantize-nibbles", "nibbles are swapped when dequantizing"
    scales = quantized.tiling.per_element(quantized.scales)
    if (
        quantized.tiling.format.scale.is_power_of_two
        and len(misread := np.unique(scales[wrong])) == 1
    ):
        is_always = wrong[(scales == misread[0]) & (wanted != 0)].all()
        if is_always and misread[0] in (0, 254, 255):
            return "dequantize-scale-byte", f"dequantizing misreads the scale byte {misread[0]}"
    return "dequantize-value", "dequantizing gives a wrong value"
