"""Trying a self-contained law on a quantizer."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from dtypegate.authoring import Context, Finding, QuantizerSubject, Status, describe
from dtypegate_suites.suites.numerics.cases import Case
from dtypegate_suites.suites.numerics.laws import output_bytes
from dtypegate_suites.suites.numerics.outputs import Malformed
from dtypegate_suites.suites.numerics.programs import program
from dtypegate_suites.suites.numerics.quantizer import Quantizer, Raised

Law = Callable[..., "str | None"]


def on_quantizer(
    run: Callable[[Quantizer], Iterable[Finding]],
) -> Callable[[QuantizerSubject, Context], Iterator[Finding]]:
    """A check that is skipped for a subject that gives no output to work with."""

    @functools.wraps(run)
    def check(subject: QuantizerSubject, context: Context) -> Iterator[Finding]:
        try:
            quantizer = Quantizer(subject, context)
            quantizer(quantizer.plain)
        except (Raised, Malformed):
            yield NO_OUTPUT
        else:
            yield from run(quantizer)

    return check


NO_OUTPUT = Finding(Status.SKIP, "it gives no codes and scales to work with; see numerics.output")


def uphold(
    quantizer: Quantizer,
    law: Law,
    *arguments: str,
    doing: str,
    case: Case | None = None,
    breach: Status = Status.FAIL,
    on_error: Callable[[Exception], Status] = lambda error: Status.FAIL,
) -> Iterator[Finding]:
    """Call `law(quantize, x, *arguments)`, whose further arguments are given as source text."""
    subject, context = quantizer.subject, quantizer.context
    case = case or quantizer.plain
    call = f"{law.__name__}({', '.join(['quantize', 'x', *arguments])})"
    body = [*case.source(context.device), f"raise SystemExit({call})"]
    repro = program(subject, body, [output_bytes, law])
    if not context.attempt(doing, repro):
        return
    values = [evaluate(subject, argument) for argument in arguments]
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            problem = law(subject.obj, case.tensor(context.device), *values)
    except Exception as error:
        cause = f"{doing} raises"
        yield Finding(on_error(error), f"{cause} {describe(error)}", cause=cause, repro=repro)
    else:
        if problem:
            yield Finding(breach, problem, repro=repro)


def evaluate(subject: QuantizerSubject, source: str) -> Any:
    """The value that an expression has in the subject's repros."""
    names: dict[str, Any] = {}
    exec("\n".join(line for line in subject.prelude if line.startswith("from ")), names)
    return eval(source, names)
