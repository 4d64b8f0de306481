"""Testing a property of a quantizer with a function whose source is also the repro.

Such a function uses nothing but torch, the functions of `raw` and its own imports. It returns
None, or the id of a cause and a message.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from dtypegate.authoring import Finding, Status, describe
from dtypegate_suites.quantizers.calling import Quantizer
from dtypegate_suites.quantizers.cases import Case
from dtypegate_suites.quantizers.records import STOCHASTIC, pins_bytes
from dtypegate_suites.quantizers.repros import evaluate, program

Property = Callable[..., "tuple[str, str] | None"]


def check_property(
    quantizer: Quantizer,
    test: Property,
    *arguments: str,
    doing: str,
    step: str,
    case: Case | None = None,
    quoting: Sequence[Callable[..., Any]] = (),
    is_whole: bool = False,
    status: Status = Status.FAIL,
    on_error: Callable[[Exception], Status] = lambda error: Status.FAIL,
) -> Iterator[Finding]:
    """Call `test(quantize, x, *arguments)`, whose further arguments are given as source text.

    `doing` starts the message for an exception or a crash, and `step` is its id. `quoting`
    holds any more functions that the test calls. For an op, `quantize` is one plain call, or with
    `is_whole` what the laws apply to.
    """
    subject, context = quantizer.whole if is_whole else quantizer.subject, quantizer.context
    case = case or quantizer.unpadded
    call = f"{test.__name__}({', '.join(['quantize', 'x', *arguments])})"
    body = [*quantizer.source(case), f"raise SystemExit({call})"]
    repro = program(subject, body, [*quoting, test])
    if not context.attempt(doing, repro, cause=step):
        return
    values = [evaluate(subject, argument) for argument in arguments]
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            problem = test(subject.obj, quantizer.tensor(case), *values)
    except Exception as error:
        quantizer.require_device(error, doing, repro)
        message = f"{doing} raises {describe(error)}"
        yield Finding(on_error(error), message, cause=f"raises:{step}", repro=repro)
    else:
        if problem:
            yield Finding(status, problem[1], cause=problem[0], repro=repro)


def compare_bytes(
    quantizer: Quantizer, test: Property, *arguments: str, **options: Any
) -> Iterator[Finding]:
    """As `check_property`, for a test that expects two calls to give the same bytes."""
    if (
        not pins_bytes(quantizer.subject.spec)
        and quantizer.detected
        and quantizer.detected.is_stochastic
    ):
        yield STOCHASTIC
    elif quantizer.keeps_state:
        yield Finding(Status.SKIP, "each call moves its scale, so two calls cannot be compared")
    else:
        yield from check_property(quantizer, test, *arguments, **options)
