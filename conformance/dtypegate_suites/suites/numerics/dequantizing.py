"""Holding a dequantize function to the bytes that it is given."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from dtypegate.authoring import Finding, Status, headline, reason_side
from dtypegate_suites.oracle.elements import Array, decode
from dtypegate_suites.oracle.reference import Quantized
from dtypegate_suites.oracle.scaling import NVFP4_RANGE, ONE, scale_values, tensor_factor
from dtypegate_suites.suites.numerics import values
from dtypegate_suites.suites.numerics.cases import Case, literal
from dtypegate_suites.suites.numerics.compare import Position
from dtypegate_suites.suites.numerics.inputs import value_cases
from dtypegate_suites.suites.numerics.outputs import Malformed, parts_of, read_output
from dtypegate_suites.suites.numerics.quantizer import Crashed, Raised
from dtypegate_suites.suites.numerics.shrink import shrink
from dtypegate_suites.suites.numerics.trial import Trial

# No finite input gives 254, but checkpoints from other libraries hold it.
_FORCED_SCALES = {"mx": (0, 1, 253, 254, 255), "nvfp4": (0, 1, 0x7E, 0x7F), "fp8": ()}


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

    def __init__(self, message: str, **sides: str) -> None:
        super().__init__(message)
        self.sides = sides


def judge_dequantize(trial: Trial) -> Iterator[Finding]:
    subject = trial.quantizer.subject
    if not subject.dequantize and not hasattr(trial.quantizer.result(trial.plain), "dequantize"):
        yield Finding(Status.SKIP, "no dequantize function is declared")
        return
    for case, forced in _cases(trial):
        try:
            restored = _restore(trial, case, forced)
        except (Raised, Malformed):
            continue  # the other checks report what quantizing does
        except _Broken as error:
            lines = [*_statements(trial, forced), "assert restored.numel() == x.numel()"]
            repro = trial.quantizer.program(case, *lines)
            yield Finding(Status.FAIL, str(error), sides=error.sides, repro=repro)
            return
        if restored.wrong.any():
            yield _failure(trial, case, forced, restored)
            return


def _cases(trial: Trial) -> Iterator[tuple[Case, int | None]]:
    yield trial.plain, None
    for matrices in (values.packing, values.zero_tensor, values.exponent_range, values.nan):
        cases = list(value_cases(matrices, trial, trial.quantizer.dtypes[-1:]))
        yield from zip([*cases[:-1:8], cases[-1]], itertools.repeat(None))
    every_code = next(value_cases(values.packing, trial, trial.quantizer.dtypes[-1:]))
    yield from zip(itertools.repeat(every_code), _FORCED_SCALES[trial.recipe.family])


def _statements(trial: Trial, forced: int | None) -> list[str]:
    is_object, declared = trial.output.is_object, trial.quantizer.subject.dequantize
    lines = ["result = quantize(x)"]
    if forced is not None:
        lines.append(f"result{'.scales' if is_object else '[1]'}.view(torch.uint8).fill_({forced})")
    if declared is None:
        return [*lines, "restored = result.dequantize()"]
    return [*lines, f"restored = {declared.expr}({'result' if is_object else '*result'})"]


def _restore(trial: Trial, case: Case, forced: int | None) -> _Restored:
    quantizer = trial.quantizer
    result = quantizer.result(case)
    if forced is not None:
        torch.as_tensor(parts_of(result)[1]).view(torch.uint8).fill_(forced)
    if (output := read_output(result)).misfit(trial.recipe, case.shape):
        raise Malformed("the wrong sizes")
    repro = quantizer.program(case, *_statements(trial, forced))
    if not quantizer.context.attempt(f"dequantizing {case}", repro, cause="dequantizing"):
        raise Crashed
    try:
        if declared := quantizer.subject.dequantize:
            restored = declared.obj(result) if output.is_object else declared.obj(*result)
        else:
            restored = result.dequantize()
    except Exception as error:
        raise _Broken(
            f"dequantizing {case} raises {headline(error)}", **reason_side(error)
        ) from None
    if not isinstance(restored, torch.Tensor) or restored.numel() != case.values.size:
        raise _Broken(f"dequantizing {case} does not give a tensor of that size")

    quantized = output.unpack(output.layout(trial.recipe, case.shape))
    low, high = (
        torch.from_numpy(bound).to(restored.dtype).float().numpy()
        for bound in _bounds(quantized, quantizer.subject.spec.tolerance)
    )
    return _Restored(
        quantized, restored.detach().float().cpu().numpy().reshape(case.shape), low, high
    )


def _bounds(quantized: Quantized, tolerance: float) -> tuple[Array, Array]:
    """NVFP4 has three factors, and libraries multiply them in different orders."""
    recipe, right = quantized.layout.recipe, quantized.dequantize()
    orders = [right]
    with np.errstate(all="ignore"):
        if recipe.two_level:
            amax, codes = quantized.amax, decode(quantized.codes, recipe.element)
            scales = quantized.layout.per_element(scale_values(recipe, quantized.scales))
            orders += [codes * ((scales * amax) * (ONE / NVFP4_RANGE))]
            orders += [
                (codes * scales) / (NVFP4_RANGE / amax),
                codes * (scales / (NVFP4_RANGE / amax)),
            ]
            for factor in (tensor_factor(recipe, amax), amax / NVFP4_RANGE):
                orders += [(codes * scales) * factor, codes * (scales * factor)]
        orders += [right * np.float32(1 + side * tolerance) for side in (-1, 1)]
    sound = [np.where(np.isfinite(each), each, right) for each in orders]
    return np.min(sound, axis=0), np.max(sound, axis=0)


def _fails(trial: Trial, forced: int | None, case: Case, at: Position) -> bool:
    try:
        return bool(_restore(trial, case, forced).wrong[at])
    except (Raised, Malformed, _Broken):
        return False


def _failure(trial: Trial, case: Case, forced: int | None, first: _Restored) -> Finding:
    row, column = (int(index) for index in np.argwhere(first.wrong)[0])
    fails = partial(_fails, trial, forced)
    case, at = shrink(case, (row, column), trial.recipe, trial.unit, fails)
    quantized, actual, low, high = _restore(trial, case, forced)
    test = f"{literal(low[at])} <= value <= {literal(high[at])}"
    if low[at] == high[at]:
        test = f"value == {literal(low[at])}"
    lines = [
        f"value = restored.flatten()[{at[0] * case.shape[1] + at[1]}].item()",
        f'assert {"value != value" if np.isnan(low[at]) else test}, f"the value is {{value}}"',
    ]
    cause = _cause(first)
    scale = quantized.scales[quantized.layout.scale_at(at)]
    return Finding(
        Status.FAIL,
        f"{cause}; the code {quantized.codes[at]:#04x} under the scale {scale!s} "
        f"gives {actual[at]!s}, not {low[at]!s}",
        cause=cause,
        sides={"input": str(case), "expected": str(low[at]), "actual": str(actual[at])},
        repro=trial.quantizer.program(case, *_statements(trial, forced), *lines),
    )


def _cause(restored: _Restored) -> str:
    quantized, actual, low, _ = restored
    layout, wrong = quantized.layout, restored.wrong
    if np.isnan(low[wrong]).all():
        return "dequantizing loses NaN"
    if not np.isfinite(actual[wrong]).any():
        return "dequantizing gives NaN or infinity for a finite value"
    if layout.recipe.element.bits == 4 and low.shape[1] % 2 == 0:
        swapped = low.reshape(-1, 2)[:, ::-1].reshape(low.shape)
        if np.allclose(actual, swapped, rtol=1e-2, atol=0):
            return "nibbles are swapped when dequantizing"
    scales = np.unique(layout.per_element(quantized.scales)[wrong])
    if layout.recipe.family == "mx" and len(scales) == 1:
        return f"dequantizing misreads the scale byte {scales[0]}"
    return "dequantizing gives a wrong value"
