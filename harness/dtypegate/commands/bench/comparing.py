"""Taking pairs until every operation has its answer, or the effort is spent."""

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

# With slow imports, an open answer is given up after this long, and a fifth of the usual pairs.
_PATIENCE_SECONDS = 60


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    ratio: float
    interval: tuple[float, float]
    #: The ratio that was asked for, or more where that is less than an import's allowance.
    limit: float
    #: Whether there have been enough pairs for either verdict.
    is_bounded: bool


def compare(
    method: Method,
    bench: Bench,
    thresholds: Mapping[Case, float],
    on_progress: OnProgress | None = None,
) -> dict[Case, Outcome]:
    """The outcome of each rehearsed case that meets no problem. Thresholds are in percent."""
    cases = [case for case in thresholds if not case.problems]
    outcomes: dict[Case, Outcome] = {}
    deadline = time.monotonic() + _PATIENCE_SECONDS

    def wants_more(case: Case) -> bool:
        if case.problems or not case.samples:
            return not case.problems
        outcome = outcomes[case] = _outcome(method, case, thresholds[case], len(cases))
        enough = method.most_pairs / (5 if time.monotonic() > deadline else 1)
        is_spent = len(case.samples) >= enough and outcome.is_bounded
        return outcome.verdict is Verdict.OPEN and not is_spent

    waiting, pairs = cases, 0
    while waiting := list(filter(wants_more, waiting)):
        if on_progress:
            on_progress(len(cases) - len(waiting), len(cases), f"process pair {pairs + 1}")
        method.sample(bench, waiting, pairs)
        pairs += 1
    return {case: outcome for case, outcome in outcomes.items() if not case.problems}


def _outcome(method: Method, case: Case, threshold: float, operations: int) -> Outcome:
    limit = 1 + threshold / 100
    if case.operation.once:
        limit = max(limit, 1 + method.import_allowance / case.cost(0))
    ratios = case.ratios
    low, high = bounds = method.bounds(ratios, operations)
    return Outcome(
        verdict(bounds, limit),
        statistics.median(ratios),
        (low or min(ratios), high or max(ratios)),
        limit,
        is_bounded=low is not None,
    )
