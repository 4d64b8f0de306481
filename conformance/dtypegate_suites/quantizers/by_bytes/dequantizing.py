"""Holding a dequantize function to the bytes that it is given."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from dtypegate.authoring import Finding, Status, describe
from dtypegate_suites.oracle.elements import Array, decode
from dtypegate_suites.oracle.recipe import ONE
from dtypegate_suites.oracle.reference import Quantized
from dtypegate_suites.quantizers.by_bytes.compare import misfit
from dtypegate_suites.quantizers.by_bytes.mistakes import Cause
from dtypegate_suites.quantizers.by_bytes.pinned import Pinned
from dtypegate_suites.quantizers.calling import Crashed, Raised
from dtypegate_suites.quantizers.cases import Case, Position, literal
from dtypegate_suites.quantizers.outputs import Malformed, read_output
from dtypegate_suites.quantizers.raw import named_parts
from dtypegate_suites.quantizers.shrink import shrink


class _Restored(NamedTuple):
    quantized: Quantized
    actual: Array
    low: Array
    high: Array

    @property
    def wrong(self) -> Array:
        inside = (self.low <= self.actual) & (self.actual <= self.high)
        return np.asarray(~(inside | (np.isnan(self.low) & np.isnan(self.actual))))


class _Broken(Exception):
    """The dequantize function gives no values to compare."""

    def __init__(self, cause: str, message: str) -> None:
        super().__init__(message)
        self.cause = cause


def judge_dequantize(pinned: Pinned, cases: Iterable[tuple[Case, int | None]]) -> Iterator[Finding]:
    """A case may come with a byte that is to replace all of its scales."""
    for case, forced in cases:
        try:
            restored = _restore(pinned, case, forced)
        except (Raised, Malformed):
            continue  # the other checks report what quantizing does
        except _Broken as error:
            lines = [*_statements(pinned, forced), "assert restored.numel() == x.numel()"]
            repro = pinned.quantizer.program(case, *lines)
            yield Finding(Status.FAIL, str(error), cause=error.cause, repro=repro)
            return
        if restored.wrong.any():
            yield _failure(pinned, case, forced, restored)
            return


def _statements(pinned: Pinned, forced: int | None) -> list[str]:
    is_object, declared = pinned.output.is_object, pinned.quantizer.subject.dequantize
    lines = ["result = quantize(x)"]
    if forced is not None:
        lines.append(f"result{'.scales' if is_object else '[1]'}.view(torch.uint8).fill_({forced})")
    if declared is None:
        return [*lines, "restored = result.dequantize()"]
    return [*lines, f"restored = {declared.expr}({'result' if is_object else '*result'})"]


def _restore(pinned: Pinned, case: Case, forced: int | None) -> _Restored:
    quantizer = pinned.quantizer
    result = quantizer.result(case)
    if forced is not None:
        torch.as_tensor(named_parts(result)["scales"]).view(torch.uint8).fill_(forced)
    if misfit(output := read_output(result), pinned.recipe, case.shape):
        raise Malformed("the wrong sizes")
    repro = quantizer.program(case, *_statements(pinned, forced))
    if not quantizer.context.attempt(f"dequantizing {case}", repro, cause="dequantizing"):
        raise Crashed
    try:
        if declared := quantizer.subject.dequantize:
            restored = declared.obj(result) if output.is_object else declared.obj(*result)
        else:
            restored = result.dequantize()
    except Exception as error:
        raise _Broken(
            "raises:dequantizing", f"dequantizing {case} raises {describe(error)}"
        ) from None
    if not isinstance(restored, torch.Tensor) or restored.numel() != case.values.size:
        raise _Broken("dequantize-size", f"dequantizing {case} does not give a tensor of that size")

    quantized = output.unpack(output.tiling(pinned.recipe.format, case.shape))
    low, high = (
        torch.from_numpy(bound).to(restored.dtype).float().numpy()
        for bound in _bounds(quantized, quantizer.subject.spec.tolerance)
    )
    return _Restored(
        quantized, restored.detach().float().cpu().numpy().reshape(case.shape), low, high
    )


def _bounds(quantized: Quantized, tolerance: float) -> tuple[Array, Array]:
    """NVFP4 has three factors, and libraries multiply them in different orders."""
    format, right = quantized.tiling.format, quantized.dequantize()
    orders = [right]
    with np.errstate(all="ignore"):
        if format.two_level:
            full_range = format.full_range
            amax, codes = quantized.third, decode(quantized.codes, format.element)
            scales = quantized.tiling.per_element(format.scale.decode(quantized.scales))
            orders += [codes * ((scales * amax) * (ONE / full_range))]
            orders += [
                (codes * scales) / (full_range / amax),
                codes * (scales / (full_range / amax)),
            ]
            for factor in (quantized.tensor_factor(), amax / full_range):
                orders += [(codes * scales) * factor, codes * (scales * factor)]
        orders += [right * np.float32(1 + side * tolerance) for side in (-1, 1)]
    sound = [np.where(np.isfinite(each), each, right) for each in orders]
    return np.min(sound, axis=0), np.max(sound, axis=0)


def _fails(pinned: Pinned, forced: int | None, case: Case, at: Position) -> bool:
    try:
        return bool(_restore(pinned, case, forced).wrong[at])
    except (Raised, Malformed, _Broken):
        return False


def _failure(pinned: Pinned, case: Case, forced: int | None, first: _Restored) -> Finding:
    row, column = (int(index) for index in np.argwhere(first.wrong)[0])
    fails = partial(_fails, pinned, forced)
    case, at = shrink(case, (row, column), pinned.recipe, pinned.unit, fails)
    quantized, actual, low, high = _restore(pinned, case, forced)
    test = f"{literal(low[at])} <= value <= {literal(high[at])}"
    if low[at] == high[at]:
        test = f"value == {literal(low[at])}"
    lines = [
        f"value = restored.flatten()[{at[0] * case.shape[1] + at[1]}].item()",
        f'assert {"value != value" if np.isnan(low[at]) else test}, f"the value is {{value}}"',
    ]
    cause = _cause(first)
    scale = quantized.scales[quantized.tiling.scale_at(at)]
    return Finding(
        Status.FAIL,
        f"{cause.text}; the code {quantized.codes[at]:#04x} under the scale {scale!s} "
        f"gives {actual[at]!s}, not {low[at]!s}",
        cause=cause.id,
        sides={"input": str(case), "expected": str(low[at]), "actual": str(actual[at])},
        repro=pinned.quantizer.program(case, *_statements(pinned, forced), *lines),
    )


def _cause(restored: _Restored) -> Cause:
    quantized, actual, low, _ = restored
    tiling, wrong = quantized.tiling, restored.wrong
    if np.isnan(low[wrong]).all():
        return Cause("dequantize-nan", "dequantizing loses NaN")
    if not np.isfinite(actual[wrong]).any():
        return Cause(
            "dequantize-not-finite", "dequantizing gives NaN or infinity for a finite value"
        )
    if tiling.format.element.bits == 4 and low.shape[1] % 2 == 0:
        swapped = low.reshape(-1, 2)[:, ::-1].reshape(low.shape)
        if np.allclose(actual, swapped, rtol=1e-2, atol=0):
            return Cause("dequantize-nibbles", "nibbles are swapped when dequantizing")
    scales = np.unique(tiling.per_element(quantized.scales)[wrong])
    if tiling.format.scale.is_power_of_two and len(scales) == 1:
        return Cause("dequantize-scale-byte", f"dequantizing misreads the scale byte {scales[0]}")
    return Cause("dequantize-value", "dequantizing gives a wrong value")
