"""The worker's side of `quantizers`. Each law's source is also its repro."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any

import torch

from dtypegate.authoring import Finding, Status
from dtypegate_suites.suites.numerics.quantizer import Quantizer
from dtypegate_suites.suites.numerics.siblings import siblings
from dtypegate_suites.suites.numerics.upholding import on_quantizer, uphold


def compares_lawfully(quantize: Any, x: torch.Tensor, twin: Any) -> str | None:
    import copy

    if not quantize == quantize:  # noqa: SIM201
        return "it does not equal itself"
    quantize(x)  # a cache that a call fills must not count
    for other in (quantize, twin, copy.copy(quantize)):
        equal = quantize == other
        if equal != (other == quantize):
            return "`==` is not symmetric"
        if equal == (quantize != other):
            return "`!=` does not agree with `==`"
        if equal and quantize.__hash__ and hash(quantize) != hash(other):
            return "equal quantizers have different hashes"
    for other in (None, 0, "", torch.float32, object()):
        if quantize == other or other == quantize or not quantize != other:  # noqa: SIM202
            return f"it equals a {type(other).__name__}"
    return None


def differs_from(quantize: Any, x: torch.Tensor, other: Any) -> str | None:
    if quantize == other or other == quantize:
        return "it equals a quantizer that gives other bytes"
    return None


def acts_as_a_tensor(quantize: Any, x: torch.Tensor) -> str | None:
    result = quantize(x)
    if result not in {result}:
        return "the tensor is not found in a set that holds it"
    if not (result == quantize(x)).all() or (result != quantize(x)).any():
        return "two quantizations of one input compare as different"
    if (result == quantize(-x)).all():
        return "the quantizations of x and -x compare as equal"
    return None


@on_quantizer
def lawful(quantizer: Quantizer) -> Iterator[Finding]:
    yield from uphold(quantizer, compares_lawfully, quantizer.subject.expr, doing="comparing it")
    if not isinstance(quantizer.subject.obj, Hashable):
        yield Finding(Status.WARN, "it defines __eq__ without __hash__, so it cannot be a key")


@on_quantizer
def distinct(quantizer: Quantizer) -> Iterator[Finding]:
    others = siblings(quantizer, most=8)
    if not others:
        yield Finding(Status.SKIP, "the target has no dtype, flag or option argument to vary")
    for other in others:
        yield from uphold(quantizer, differs_from, other, doing=f"comparing it with {other}")


@on_quantizer
def tensor(quantizer: Quantizer) -> Iterator[Finding]:
    if not isinstance(quantizer.result(quantizer.plain), torch.Tensor):
        yield Finding(Status.SKIP, "its result is not a tensor subclass")
        return
    yield from uphold(
        quantizer,
        acts_as_a_tensor,
        doing="comparing its tensors",
        breach=Status.WARN,
        on_error=lambda error: Status.WARN,
    )
