"""Looking for a failure among inputs that Hypothesis makes up."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from dtypegate.authoring import (
    Finding,
    Status,
)
from dtypegate_suites.quantizers.lazy import (
    calling,
    outputs,
)
from dtypegate_suites.search import smallest_example
from dtypegate_suites.suites.numerics.records import (
    numerics_check,
)

if TYPE_CHECKING:
    from dtypegate_suites.quantizers.by_bytes.pinned import Pinned
    from dtypegate_suites.quantizers.cases import Case

_EXAMPLES = 60
# Hypothesis gets this many calls to shrink in; our own shrinker, which knows blocks, does the rest.
_SHRINKS = 40


class _Enough(BaseException):
    """Passes through Hypothesis, as an interrupt would."""


@numerics_check(
    "explore",
    why="Some faults need a combination that no fixed input has.",
    remedy="Mend what the message names; the repro holds the smallest failing input.",
    needs=("torch", "numpy", "hypothesis.strategies"),
    random=True,
)
def explore(pinned: Pinned) -> Iterator[Finding]:
    """Shapes and values that Hypothesis makes up get the recipe's bytes."""
    from dtypegate_suites.quantizers.by_bytes.judge import judge
    from dtypegate_suites.quantizers.strategies import hard_cases

    quantizer = pinned.quantizer
    strategy = hard_cases(pinned.recipe, quantizer.dtypes, pinned.unit)
    if quantizer.accepts((3, 7)):
        strategy |= hard_cases(pinned.recipe, quantizer.dtypes, (1, 1))
    failing: list[Case] = []
    calls_left = _SHRINKS

    def is_wrong(case: Case) -> bool:
        nonlocal calls_left
        if failing:
            calls_left -= 1
        if calls_left < 0:
            raise _Enough
        try:
            wrong = bool(pinned.compare(case).failures)
        except (calling.Raised, outputs.Malformed):
            wrong = quantizer.accepts(case.shape, case.dtype)
        if wrong:
            failing.append(case)
        return wrong

    with contextlib.suppress(_Enough):
        smallest_example(strategy, is_wrong, _EXAMPLES)
    by_size = sorted(failing, key=lambda case: case.values.size)
    yield from (found for found in judge(pinned, by_size) if found.status is Status.FAIL)
