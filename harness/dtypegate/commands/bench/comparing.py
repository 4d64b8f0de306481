"""Sampling pairs of processes until every operation has a verdict, or the budget is spent."""

from __future__ import annotations

import statistics
import time
from collections.abc import Mapping
from dataclasses import dataclass

from dtypegate.commands.bench.cases import Case
from dtypegate.commands.bench.method import Method
from dtypegate.commands.bench.processes import Bench
from dtypegate.commands.bench.statistics import Verdict, verdict
from dtypegate.engine.runner import OnProgress

# After this long, an operation without a verdict gets only a fifth of the usual number of pairs.
_PATIENCE_SECONDS = 60


@dataclass(frozen=True)
class Measurement:
    verdict: Verdict
    ratio: float
    interval: tuple[float, float]
    #: The highest ratio allowed. For an import, `Method.import_allowance` may raise it.
    limit: float
    #: Whether there have been enough pairs for either verdict.
    is_bounded: bool


def compare(
    method: Method,
    bench: Bench,
    thresholds: Mapping[Case, float],
    on_progress: OnProgress | None = None,
) -> dict[Case, Measurement]:
    """Measure each case, leaving out those that fail to run. Thresholds are in percent."""
    cases = [case for case in thresholds if not case.problems]
    measurements: dict[Case, Measurement] = {}
    deadline = time.monotonic() + _PATIENCE_SECONDS

    def wants_more(case: Case) -> bool:
        if case.problems or not case.samples:
            return not case.problems
        measurement = measurements[case] = _measurement(method, case, thresholds[case], len(cases))
        enough = method.most_pairs / (5 if time.monotonic() > deadline else 1)
        is_spent = len(case.samples) >= enough and measurement.is_bounded
        return measurement.verdict is Verdict.OPEN and not is_spent

    waiting, pairs = cases, 0
    while waiting := list(filter(wants_more, waiting)):
        if on_progress:
            on_progress(len(cases) - len(waiting), len(cases), f"process pair {pairs + 1}")
        method.sample(bench, waiting, pairs)
        pairs += 1
    return {case: measurement for case, measurement in measurements.items() if not case.problems}


def settled(method: Method, thresholds: Mapping[Case, float]) -> dict[Case, Measurement]:
    """The measurements that already have a verdict, for the report of an interrupted run."""
    sampled = (case for case in thresholds if case.samples and not case.problems)
    found = {c: _measurement(method, c, thresholds[c], len(thresholds)) for c in sampled}
    return {case: each for case, each in found.items() if each.verdict is not Verdict.OPEN}


def _measurement(method: Method, case: Case, threshold: float, operations: int) -> Measurement:
    limit = 1 + threshold / 100
    if case.operation.once:
        limit = max(limit, 1 + method.import_allowance / case.cost(0))
    ratios = case.ratios
    low, high = bounds = method.bounds(ratios, operations)
    return Measurement(
        verdict(bounds, limit),
        statistics.median(ratios),
        (low or min(ratios), high or max(ratios)),
        limit,
        is_bounded=low is not None,
    )
