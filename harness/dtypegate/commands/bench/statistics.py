"""Intervals for the ratio of two costs, from one ratio for each pair of processes.

Timings have heavy tails and several modes, so the bounds assume no distribution: they are order
statistics, which bound the median. They also hold however often they are consulted, which is what
lets a comparison stop as soon as its answer is clear.
"""

from __future__ import annotations

import enum
import functools
import math
from collections.abc import Sequence

#: The chance that a run fails although no operation is over its threshold, however many it has.
FALSE_ALARM_RATE = 0.01
#: The chance that an operation passes although it is over its threshold, if only just.
MISS_RATE = 0.05

# The shares of pairs on the wrong side of the threshold that the test is tuned to.
_ALTERNATIVES = (0.02, 0.1, 0.25)
_FEWEST_COUNTS = 2


class Verdict(enum.Enum):
    WITHIN = enum.auto()
    SLOWER = enum.auto()
    OPEN = enum.auto()


#: The lowest and highest plausible ratio; None where there are too few pairs to say.
Bounds = tuple[float | None, float | None]


def timing_bounds(ratios: Sequence[float], operations: int) -> Bounds:
    """Bounds on the median ratio.

    Only the lower bound can fail a run, so only its error rate is divided among the `operations`.
    """
    ordered = sorted(ratios)
    below = _outliers_allowed(len(ordered), FALSE_ALARM_RATE / operations)
    above = _outliers_allowed(len(ordered), MISS_RATE)
    return (
        None if below is None else ordered[below],
        None if above is None else ordered[-1 - above],
    )


def counting_bounds(ratios: Sequence[float], operations: int) -> Bounds:
    """The range of the ratios without the lowest and highest quarter.

    Instruction counts are exact apart from hash collisions, so no statistical test is needed.
    """
    if len(ratios) < _FEWEST_COUNTS:
        return None, None
    ordered, strays = sorted(ratios), len(ratios) // 4
    return ordered[strays], ordered[-1 - strays]


def verdict(bounds: Bounds, limit: float) -> Verdict:
    low, high = bounds
    if low is not None and low > limit:
        return Verdict.SLOWER
    return Verdict.WITHIN if high is not None and high <= limit else Verdict.OPEN


@functools.cache
def _outliers_allowed(pairs: int, rate: float) -> int | None:
    """How many pairs may lie beyond a bound on the median; None if there are too few pairs.

    If the bound were the median, each pair would fall beyond it with probability 1/2. The
    likelihood ratio against that hypothesis is a martingale, so the chance that it ever reaches `1
    / rate` is at most `rate` (Ville's inequality).
    """

    def evidence(beyond: int) -> float:
        ratios = [(2 * p) ** beyond * (2 - 2 * p) ** (pairs - beyond) for p in _ALTERNATIVES]
        return math.fsum(ratios) / len(ratios)

    return max((k for k in range(pairs // 2) if evidence(k) >= 1 / rate), default=None)
