"""Judging a kernel that is given its scale."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import numpy as np

from dtypegate.authoring import Finding, Status
from dtypegate_suites.quantizers.by_values import laws
from dtypegate_suites.quantizers.by_values.findings import repro
from dtypegate_suites.quantizers.cases import Case, literal, varied
from dtypegate_suites.quantizers.errors import Malformed, Raised, SizeMismatch
from dtypegate_suites.quantizers.judged import Judged
from dtypegate_suites.quantizers.ops.variations import (
    UNDER_ANY_SCALE,
    WRONG_ANYWAY,
    Variation,
    judge_variation,
)

_USE_IT = "Compute the codes with the given scale, and clamp before the cast."
_CHECK_ITS_DTYPE = "Convert the scale to float32, or raise on another dtype."


def judge_given_scale(judged: Judged) -> Iterator[Finding]:
    cases = [varied(judged.shape, dtype) for dtype in judged.quantizer.all_dtypes]
    if judged.breaks(cases[0]):
        yield WRONG_ANYWAY
        return
    amax, top = judged.read(cases[0]).amax, judged.quantizer.binding.settings["top"]
    way = "multiplies" if judged.quantizer.binding.settings.get("is_inverse") else "divides"
    use = "is given the amax" if top == 1 else f"{way} by the scale that it is given"
    yield Finding(Status.PASS, f"it {use}")
    tries = [
        ("clipping-scale", "under a scale that clips", float(f"{amax / 5:.3g}"), "float32"),
        ("clipping-scale", "under a scale that clips", float(f"{amax / 700:.3g}"), "float32"),
        ("roomy-scale", "under a scale with room to spare", float(f"{amax * 3.3:.3g}"), "float32"),
    ]
    # A power of two is the same scale in every dtype.
    exact = top * 2.0 ** np.floor(np.log2(amax / top) - 1)
    tries += [
        ("scale-dtype", f"with a {dtype} scale", float(exact), dtype)
        for dtype in ("bfloat16", "float16", "float64")
    ]
    for id, text, reach, dtype in tries:
        is_other = dtype != "float32"
        settings = {"reach": reach, "dtype": dtype} if is_other else {"reach": reach}
        variation = Variation(
            id=id,
            text=text,
            binding=judged.quantizer.binding.changed(f" {text}", **settings),
            remedy=_CHECK_ITS_DTYPE if is_other else _USE_IT,
            laws=UNDER_ANY_SCALE,
            may_refuse=is_other,
            # The op promises float32, so only a caller who breaks that is harmed.
            status=Status.WARN if is_other else Status.FAIL,
        )
        found = list(judge_variation(judged, variation, cases))
        if found := found or list(_reaches(judged, variation, cases[0], reach)):
            yield from found
            return


def _reaches(judged: Judged, variation: Variation, case: Case, reach: float) -> Iterator[Finding]:
    """Check that values saturate where the given scale says, whatever scales are returned."""
    other = judged.bound_to(variation.binding)
    with contextlib.suppress(Raised, Malformed, SizeMismatch):
        reading = other.read(case)
        # The two ends differ under a zero point, and for integers that use their lowest code.
        ends = float(-reading.y.min()), float(reading.y.max())
        largest = min(ends, key=lambda end: abs(end - reach))
        if reach < reading.amax and not abs(largest / reach - 1) <= 2 * laws.SLACK:
            test = (
                f"assert min(abs(end / {literal(reach)} - 1) for end in (-got.min(), got.max())) "
                f"<= {2 * laws.SLACK}"
            )
            yield Finding(
                variation.status,
                f"{variation.text}, values should saturate at {reach:.6g}, but the largest "
                f"comes back as {largest:.6g}: it does not use the scale as it is given",
                cause=f"wrong-with:{variation.id}",
                repro=repro(other.quantizer, reading, [f"{test}, abs(got).max()"]),
                remedy=variation.remedy,
            )
