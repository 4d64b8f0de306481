"""Judging what a kernel does to the outputs that its adapter takes from `guarded_empty`."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from dtypegate.authoring import Finding, Status
from dtypegate_suites.oracle.elements import Array
from dtypegate_suites.quantizers.by_values.found import Misfit
from dtypegate_suites.quantizers.calling import Quantizer, Raised
from dtypegate_suites.quantizers.cases import Case, varied
from dtypegate_suites.quantizers.ops import calls, guards
from dtypegate_suites.quantizers.ops.parsing import MASKED
from dtypegate_suites.quantizers.outputs import Malformed, Output

# No byte that a kernel writes can equal both.
_JUNK = (guards.NAN_BYTE, 0x55)
_IMPORT = f"from {guards.__name__} import watching"
_SHAPES = ((1, 128), (3, 7), (5, 130), (131, 384), (33, 1040), (2, 4100), (257, 640))


def judge_bounds(quantizer: Quantizer) -> Iterator[Finding]:
    with guards.watching(_JUNK[0]) as allocations:
        quantizer.result(quantizer.plain)
    if not allocations:
        yield Finding(Status.SKIP, "it takes no output from dtypegate_suites.ops.guarded_empty")
        return
    found: dict[str, Finding] = {}
    rows, columns = quantizer.plain.shape
    shapes = [(rows, columns), *_SHAPES, (rows + 1, columns), (rows, columns + 16)]
    cases = [varied(shape, quantizer.plain.dtype) for shape in shapes]
    cases += [varied((rows, columns), dtype) for dtype in quantizer.all_dtypes[1:]]
    # A kernel may skip a block of zeros, which fresh memory would hide.
    cases.append(cases[0].with_values(np.zeros((rows, columns), np.float32)))
    for each in _callers(quantizer):
        for case in cases[:1] + cases[-1:] if quantizer.tunes_itself else cases:
            for finding in _judge(each, case):
                found.setdefault(finding.cause, finding)
    yield from found.values()


def _callers(quantizer: Quantizer) -> list[Quantizer]:
    binding = quantizer.binding
    if binding.declared.scheme == MASKED:
        return [quantizer, quantizer.bound_to(binding.wrapped(calls.as_an_expert, is_alone=False))]
    return [quantizer]


def _judge(quantizer: Quantizer, case: Case) -> Iterator[Finding]:
    outputs = []
    for junk in _JUNK:
        with guards.watching(junk) as allocations:
            try:
                outputs.append(quantizer(case))
            except (Raised, Malformed):
                return
        if overrun := next(filter(None, (each.overrun(junk) for each in allocations)), None):
            lines = [
                _IMPORT,
                f"with watching({junk}) as outputs:",
                "    quantize(x)",
                f"for output in outputs:\n    assert not output.overrun({junk}), output.overrun({junk})",
            ]
            yield Finding(
                Status.FAIL,
                f"for {case}, {overrun}",
                cause="out-of-bounds",
                repro=quantizer.program(case, *lines),
                remedy="Mask the stores of the last row and of the last vector in each row.",
            )
            return
    # A result that varies by itself says nothing about the junk.
    if not outputs[0].same_as(outputs[1]) and outputs[0].same_as(
        quantizer(case), but=_random(quantizer)
    ):
        yield from _unwritten(quantizer, case, outputs)


def _random(quantizer: Quantizer) -> str:
    return "codes" if quantizer.found and quantizer.found.is_stochastic else ""


def _unwritten(quantizer: Quantizer, case: Case, outputs: list[Output]) -> Iterator[Finding]:
    """Only what the result means counts: padding that nobody reads may hold anything."""
    try:
        first, second = (_meaning(quantizer, case, output) for output in outputs)
    except Misfit:
        return
    for name, array in first.items():
        if not (places := np.flatnonzero(_bytes(array) != _bytes(second[name]))).size:
            continue
        lines = [
            _IMPORT,
            "results = []",
            f"for junk in {_JUNK}:",
            "    with watching(junk):",
            "        results.append(output_bytes(quantize(x)))",
            'assert results[0] == results[1], "the result holds the junk that its memory held"',
        ]
        yield Finding(
            Status.FAIL,
            f"for {case}, {len(np.unique(places // array.itemsize))} of its {array.size} {name} "
            "keep the junk that their memory held",
            cause="unwritten",
            repro=quantizer.program(case, *lines),
            remedy="Round the grid up, and write every element, zeros included.",
        )
        return


def _meaning(quantizer: Quantizer, case: Case, output: Output) -> dict[str, Array]:
    """The arrays of a result, less their padding where its format is known."""
    found = quantizer.found
    if not found or not (quantized := found.read(case, output).quantized):
        return {name: part.array for name, part in output.parts.items()}
    scales = {"scales": quantized.scales}
    # Stochastic codes differ from call to call anyway.
    return scales if found.is_stochastic else {"codes": quantized.codes, **scales}


def _bytes(array: Array) -> Array:
    return np.ascontiguousarray(array).ravel().view(np.uint8)
