"""Checks of the laws on values, which decode a result in float64 with its own scales."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from dtypegate.authoring import Finding, Status
from dtypegate_suites.quantizers.ops.parsing import STATIC
from dtypegate_suites.quantizers.records import scheme_of
from dtypegate_suites.suites.numerics.records import numerics_check, unless_values

if TYPE_CHECKING:
    from dtypegate_suites.quantizers.judged import Judged


@numerics_check(
    "finite",
    why="Padding, masked rows and new weights are zeros, and one NaN from them ruins a training "
    "run.",
    remedy="Handle an amax of 0 separately, scale in float32, and clamp before the cast.",
    skip_reason=unless_values,
)
def finite(judged: Judged) -> Iterator[Finding]:
    """Finite input decodes to finite values, each within its block's amax of the input."""
    from dtypegate_suites.quantizers.by_values import inputs, judge, laws

    return judge.judge_law(judged, [*inputs.ordinary(judged), *inputs.extreme(judged)], laws.FINITE)


@numerics_check(
    "nearest",
    why="Truncation, a hand-written cast, or codes computed with a scale other than the stored one "
    "silently add error to every layer.",
    remedy="Compute the codes with the scale as it is stored, and round to nearest.",
    skip_reason=unless_values,
)
def nearest(judged: Judged) -> Iterator[Finding]:
    """On ordinary tensors, each code is the nearest for a value within 2^-7 of `x / scale`."""
    from dtypegate_suites.quantizers.by_values import inputs, judge, laws

    return judge.judge_law(judged, inputs.ordinary(judged), laws.NEAREST)


@numerics_check(
    "accurate",
    why="A scale that misses the amax, or overflows, clips a block or leaves it few codes.",
    remedy="Take each scale from its own block's amax, in float32.",
    skip_reason=unless_values,
)
def accurate(judged: Judged) -> Iterator[Finding]:
    """On ordinary tensors, the error is at most 1.5 times the least that the format allows."""
    from dtypegate_suites.quantizers.by_values import accuracy, inputs, judge, laws

    if scheme_of(judged.quantizer.subject.spec) == STATIC and judged.format.has_zero_points:
        yield Finding(Status.SKIP, "its zero point is fixed, so no scale uses all of its range")
        return
    on_tensors = list(accuracy.judge_accuracy(judged))
    yield from on_tensors
    # Where whole tensors are off, single blocks would only show the same again.
    if all(finding.status is not Status.FAIL for finding in on_tensors):
        yield from judge.judge_law(judged, inputs.ordinary(judged), laws.ACCURATE)


@numerics_check(
    "unbiased",
    why="Noise averages out over a dot product. A bias does not, and grows from layer to layer.",
    remedy="Store the scale that the codes were computed with, and round to nearest.",
    skip_reason=unless_values,
)
def unbiased(judged: Judged) -> Iterator[Finding]:
    """On ordinary tensors, the gain (output over input) is within 0.5% of nearest rounding's."""
    from dtypegate_suites.quantizers.by_values.accuracy import judge_bias

    return judge_bias(judged)


@numerics_check(
    "contained",
    why="In a batch, one request's overflow must not corrupt the others.",
    remedy="Keep a block's non-finite amax from reaching its neighbours.",
    skip_reason=unless_values,
)
def contained(judged: Judged) -> Iterator[Finding]:
    """NaN or infinity in one block does not change blocks that share no scale with it."""
    from dtypegate_suites.quantizers.by_values.containment import judge_containment

    return judge_containment(judged)


CHECKS = (finite, nearest, accurate, unbiased, contained)
