"""Looking for a failure among inputs that Hypothesis generates."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from dtypegate.authoring import Finding, Status
from dtypegate_suites.quantizers.errors import Malformed, Raised, SizeMismatch
from dtypegate_suites.search import smallest_example
from dtypegate_suites.suites.numerics.records import numerics_check

if TYPE_CHECKING:
    from dtypegate_suites.quantizers.cases import Case
    from dtypegate_suites.quantizers.judged import Judged

_EXAMPLES = 60
# The calls that Hypothesis may spend on shrinking. Our block-aware shrinker does the rest.
_SHRINKS = 40


class _StopSearch(BaseException):
    """Ends the search. Hypothesis does not catch a `BaseException`."""


@numerics_check(
    "explore",
    why="Some faults need a combination that no fixed input has.",
    remedy="Fix what the message names. The repro has the smallest failing input.",
    needs=("numpy", "hypothesis.strategies"),
    random=True,
)
def explore(judged: Judged) -> Iterator[Finding]:
    """The result is right for shapes and values that Hypothesis generates."""
    from dtypegate_suites.quantizers.by_values import laws
    from dtypegate_suites.quantizers.strategies import hard_cases

    quantizer = judged.quantizer
    strategy = hard_cases(judged.format, quantizer.dtypes, judged.unit)
    if quantizer.accepts((3, 7)):
        strategy |= hard_cases(judged.format, quantizer.dtypes, (1, 1))
    failing: list[Case] = []
    calls_left = _SHRINKS

    def is_wrong(case: Case) -> bool:
        nonlocal calls_left
        if failing:
            calls_left -= 1
        if calls_left < 0:
            raise _StopSearch
        if quantizer.budget.is_out_of_time:
            raise _StopSearch
        try:
            if judged.pinned:
                wrong = bool(judged.pinned.compare(case).failures)
            else:
                wrong = any(
                    each.status is Status.FAIL and each.cause not in judged.causes_on_plain_input
                    for each in laws.violations(judged.read(case))
                )
        except (Raised, Malformed, SizeMismatch):
            wrong = quantizer.accepts(case.shape, case.dtype)
        if wrong:
            failing.append(case)
        return wrong

    with contextlib.suppress(_StopSearch):
        smallest_example(strategy, is_wrong, _EXAMPLES if judged.pinned else _EXAMPLES // 2)
    by_size = sorted(failing, key=lambda case: case.values.size)
    yield from (each for each in judged.judge(by_size) if each.status is Status.FAIL)
