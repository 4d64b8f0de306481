"""Checking a fused kernel: that it computes the declared op, for other arguments too."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from dtypegate.authoring import Finding, Status
from dtypegate_suites.quantizers.by_values import laws
from dtypegate_suites.quantizers.by_values.findings import harm_finding
from dtypegate_suites.quantizers.by_values.reading import Reading
from dtypegate_suites.quantizers.cases import gaussian, varied
from dtypegate_suites.quantizers.errors import Malformed, Raised, SizeMismatch
from dtypegate_suites.quantizers.judged import Judged
from dtypegate_suites.quantizers.ops.parsing import STATIC
from dtypegate_suites.quantizers.ops.record import Formula
from dtypegate_suites.quantizers.ops.variations import (
    UNDER_ANY_SCALE,
    WRONG_ANYWAY,
    Variation,
    judge_variation,
)

_USUAL_EPS = (1e-5, 1e-6, 1e-4, 1e-8, 1e-12, 0.0)


class Mistake(NamedTuple):
    text: str
    remedy: str
    formula: Formula


def _probes(judged: Judged) -> list[Reading]:
    """Typical rows, rows whose mean is not 0, and rows so small that eps matters."""
    dtype = judged.quantizer.plain.dtype
    usual = varied(judged.shape, dtype)
    cases = [usual, usual.with_values(abs(usual.values)), gaussian(judged.shape, dtype, 4e-3)]
    with contextlib.suppress(Raised, Malformed, SizeMismatch):
        return [judged.read(case) for case in cases]
    return []


def _failures(judged: Judged, reading: Reading) -> list[laws.Violation]:
    """The broken laws.

    A given scale suits the right result, so clipping is not counted under it.
    """
    is_static = judged.quantizer.binding.declared.scheme == STATIC
    return [
        each
        for each in laws.violations(reading)
        if each.status is Status.FAIL and (each.law in UNDER_ANY_SCALE or not is_static)
    ]


def _mistakes(judged: Judged) -> Iterator[Mistake]:
    binding = judged.quantizer.binding
    op, name = binding.op, binding.declared.producer
    for eps in _USUAL_EPS if "eps" in op.options else ():
        yield Mistake(
            f"its eps is {eps:g}, not {binding.options['eps']:g}",
            f"Pass the model's eps to the kernel, or declare this one: --op {name}:eps={eps:g}.",
            partial(_with_eps, op.reference, eps),
        )
    for text, formula in op.mistakes.items():
        yield Mistake(
            text, "Compute the declared op, or name your own: --op pkg.mod:NAME.", formula
        )


def _with_eps(reference: Formula, eps: float, /, *given: Any, **options: float) -> Any:
    return reference(*given, **{**options, "eps": eps})


def find_mistake(judged: Judged) -> Mistake | None:
    """A known mistake that explains all results, if the declared op does not."""
    readings = _probes(judged) if judged.quantizer.binding.declared.producer else []
    if not any(_failures(judged, each) for each in readings):
        return None

    def as_if(reading: Reading, mistake: Mistake) -> Reading:
        target = judged.quantizer.target(reading.case, mistake.formula)
        return replace(reading, output=replace(reading.output, target=target))

    def fits(mistake: Mistake, readings: list[Reading]) -> bool:
        return not any(_failures(judged, as_if(each, mistake)) for each in readings)

    fitting = [mistake for mistake in _mistakes(judged) if fits(mistake, readings)]
    if len(fitting) > 1:
        # Only far smaller rows tell small values of eps apart, or eps added after the root.
        with contextlib.suppress(Raised, Malformed, SizeMismatch):
            tiny = [judged.read(gaussian(judged.shape, judged.quantizer.plain.dtype, 4e-6))]
            fitting.sort(key=lambda mistake: not fits(mistake, tiny))
    return next(iter(fitting), None)


def judge_producer(judged: Judged) -> Iterator[Finding]:
    readings = _probes(judged)
    wrong = [(reading, each) for reading in readings for each in _failures(judged, reading)]
    if wrong and (mistake := find_mistake(judged)):
        finding = harm_finding(judged.quantizer, *wrong[0], judged.unit)
        evidence = finding.message.partition(": ")[2]
        yield replace(
            finding,
            message=f"this is not {judged.quantizer.binding.declared.producer}: "
            f"{mistake.text}. So {evidence}",
            cause="other-op",
            law="",
            remedy=mistake.remedy,
        )
    elif wrong or not readings:
        yield Finding(
            Status.SKIP, "no known mistake explains its values; see the other numerics checks"
        )


def judge_arguments(judged: Judged) -> Iterator[Finding]:
    binding = judged.quantizer.binding
    cases = [varied(judged.shape, dtype) for dtype in judged.quantizer.all_dtypes]
    if not binding.op.variants:
        yield Finding(Status.SKIP, "its op has no other argument to vary")
    for variant in binding.op.variants:
        variation = Variation(
            id=variant.id,
            text=variant.text,
            binding=replace(binding, variant=variant),
            may_refuse=variant.may_refuse,
        )
        for finding in judge_variation(judged, variation, cases):
            yield finding
            if finding is WRONG_ANYWAY:
                return
