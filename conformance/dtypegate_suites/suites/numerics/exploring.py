"""Looking for a failure among inputs that Hypothesis makes up."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from dtypegate.authoring import Finding, Status
from dtypegate_suites.search import smallest_example
from dtypegate_suites.suites.numerics.cases import Case
from dtypegate_suites.suites.numerics.judge import judge
from dtypegate_suites.suites.numerics.outputs import Malformed
from dtypegate_suites.suites.numerics.quantizer import Raised
from dtypegate_suites.suites.numerics.strategies import hard_cases
from dtypegate_suites.suites.numerics.trial import Trial

_EXAMPLES = 60
# Hypothesis gets this many calls to shrink in; our own shrinker, which knows blocks, does the rest.
_SHRINKS = 40


class _Enough(BaseException):
    """Passes through Hypothesis, as an interrupt would."""


def explore(trial: Trial) -> Iterator[Finding]:
    quantizer = trial.quantizer
    strategy = hard_cases(trial.recipe, quantizer.dtypes, trial.unit)
    if quantizer.accepts((3, 7)):
        strategy |= hard_cases(trial.recipe, quantizer.dtypes, (1, 1))
    failing: list[Case] = []
    calls_left = _SHRINKS

    def is_wrong(case: Case) -> bool:
        nonlocal calls_left
        calls_left -= bool(failing)
        if calls_left < 0:
            raise _Enough
        try:
            wrong = bool(trial.compare(case).failures)
        except (Raised, Malformed):
            wrong = quantizer.accepts(case.shape, case.dtype)
        failing.extend([case] * wrong)
        return wrong

    with contextlib.suppress(_Enough):
        smallest_example(strategy, is_wrong, _EXAMPLES)
    by_size = sorted(failing, key=lambda case: case.values.size)
    yield from (found for found in judge(trial, by_size) if found.status is Status.FAIL)
