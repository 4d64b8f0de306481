"""Checking that a kernel writes all of each output, and nothing outside it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from dtypegate.authoring import Finding, Status
from dtypegate_suites.oracle.elements import Array
from dtypegate_suites.quantizers.calling import Quantizer
from dtypegate_suites.quantizers.cases import Case, varied
from dtypegate_suites.quantizers.errors import Malformed, Raised, SizeMismatch
from dtypegate_suites.quantizers.ops import calls, guards
from dtypegate_suites.quantizers.ops.parsing import MASKED
from dtypegate_suites.quantizers.outputs import Output

# Two fill bytes, since a written byte cannot equal both. The first is used twice, to find outputs
# that vary anyway.
_JUNK = (guards.NAN_BYTE, 0x55)
_IMPORT = f"from {guards.__name__} import watching"
_SHAPES = ((1, 128), (3, 7), (5, 130), (131, 384), (33, 1040), (2, 4100))


def judge_bounds(quantizer: Quantizer) -> Iterator[Finding]:
    try:
        _, allocations = _watched(quantizer, quantizer.plain, _JUNK[0])
    except Raised as error:
        yield Finding(Status.SKIP, f"with guarded outputs it raises {error}")
        return
    if not allocations:
        yield Finding(Status.SKIP, "its Python code calls neither torch.empty nor guarded_empty")
        return
    (rows, columns), dtype = quantizer.plain.shape, quantizer.plain.dtype
    # A kernel may skip a block of zeros, which fresh memory would hide.
    cases = [quantizer.plain, Case(np.zeros((rows, columns), np.float32), dtype)]
    cases += [
        varied(shape, dtype) for shape in ((rows + 1, columns), (rows, columns + 16), *_SHAPES)
    ]
    cases += [varied((rows, columns), other) for other in quantizer.all_dtypes[1:]]
    callers = [quantizer]
    if quantizer.binding.declared.scheme == MASKED:
        among = quantizer.binding.wrapped(calls.as_an_expert, " among experts", experts=5)
        callers.append(quantizer.bound_to(among))
    found: dict[str, Finding] = {}
    for case in filter(quantizer.budget.has_time_for, cases):
        for caller in callers:
            with contextlib.suppress(Raised, Malformed, SizeMismatch):
                if finding := _judge(caller, case):
                    found.setdefault(finding.cause, finding)
    yield from found.values()


def _watched(quantizer: Quantizer, case: Case, junk: int) -> tuple[Output, list[guards.Allocation]]:
    allocations: list[guards.Allocation] = []

    def quantize(x: Any) -> Any:
        with guards.watching(junk) as made:
            result = quantizer.whole.obj(x)
        allocations.extend(made)
        return result

    return quantizer.bound_to(replace(quantizer.binding, instead=quantize))(case), allocations


def _judge(quantizer: Quantizer, case: Case) -> Finding | None:
    outputs = []
    for junk in _JUNK:
        output, allocations = _watched(quantizer, case, junk)
        outputs.append(output)
        if overrun := next(filter(None, (each.overrun(junk) for each in allocations)), None):
            lines = [
                _IMPORT,
                f"with watching({junk}) as outputs:",
                "    quantize(x)",
                "for output in outputs:",
                f"    assert not output.overrun({junk}), output.overrun({junk})",
            ]
            return Finding(
                Status.FAIL,
                f"for {case}, {overrun}",
                cause="out-of-bounds",
                repro=quantizer.program(case, *lines),
                remedy="Mask the stores of the last row and of the last vector in each row.",
            )
    if outputs[0].same_as(outputs[1]):
        return None
    outputs.append(_watched(quantizer, case, _JUNK[0])[0])
    first, second, again = (_meaning(quantizer, case, output) for output in outputs)
    for name, array in first.items():
        # An output that varies anyway, as stochastic codes do, says nothing about the junk.
        is_steady = not _differs(array, again[name]).any()
        if is_steady and (unwritten := _differs(array, second[name])).any():
            return _unwritten(quantizer, case, f"{unwritten.sum()} of its {array.size} {name}")
    return None


def _meaning(quantizer: Quantizer, case: Case, output: Output) -> dict[str, Array]:
    """The arrays of a result, less their padding, which may hold anything."""
    if output.values:
        return {"values": output.values.array}
    quantized = quantizer.detected.read(case, output).quantized if quantizer.detected else None
    return {"codes": quantized.codes, "scales": quantized.scales} if quantized else {}


def _differs(one: Array, other: Array) -> Array:
    return np.asarray((one != other) & ~(np.isnan(one) & np.isnan(other)))


def _unwritten(quantizer: Quantizer, case: Case, what: str) -> Finding:
    lines = [
        _IMPORT,
        "results = []",
        f"for junk in {_JUNK}:",
        "    with watching(junk):",
        "        results.append(quantize(x))",
        'assert output_bytes(results[0]) == output_bytes(results[1]), "junk shows in the result"',
    ]
    return Finding(
        Status.FAIL,
        f"for {case}, {what} depend on the junk that unwritten memory holds",
        cause="unwritten",
        repro=quantizer.program(case, *lines),
        remedy="Round the grid up, and write every element, zeros included.",
    )
