"""Check records for quantizers. NumPy and torch are imported only once a check runs."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from dtypegate.authoring import (
    Check,
    Context,
    Finding,
    QuantizerSubject,
    Status,
    SubjectInfo,
    SubjectSpec,
    check,
)
from dtypegate_suites.quantizers.errors import Malformed, Raised, StopCheck
from dtypegate_suites.quantizers.lazy import calling
from dtypegate_suites.quantizers.ops.parsing import declared_op

if TYPE_CHECKING:
    from dtypegate_suites.quantizers.calling import Quantizer

#: The recipe name that asks for the recipe to be detected.
AUTO = "auto"
NO_OUTPUT = Finding(Status.SKIP, "it gives no result to work with; see numerics.output")
STOCHASTIC = Finding(Status.SKIP, "its rounding is stochastic, so two calls cannot be compared")


def _warm_up() -> None:
    importlib.import_module(f"{__package__}.judged")
    importlib.import_module("torch")


#: The fields that every check of a quantizer has.
QUANTIZER: dict[str, Any] = {
    "kind": "quantizer",
    "needs": ("torch", "numpy"),
    "warm_up": _warm_up,
    "uses_device": True,
}


def pins_bytes(spec: SubjectSpec) -> bool:
    """Whether to compare bytes. Never for an op, whose arithmetic may round in several ways."""
    return not spec.op and (spec.match or ("bytes" if spec.recipe else "values")) == "bytes"


def quantizer_check(
    id: str, **fields: Any
) -> Callable[[Callable[[Quantizer], Iterable[Finding]]], Check]:
    """Like `check`, for a function of a `Quantizer`. A subject that gives no output is skipped."""

    def record(function: Callable[[Quantizer], Iterable[Finding]]) -> Check:
        @functools.wraps(function)
        def run(subject: QuantizerSubject, context: Context) -> Iterator[Finding]:
            try:
                try:
                    quantizer = calling.Quantizer(subject, context)
                    quantizer(quantizer.plain)
                except (Raised, Malformed):
                    yield NO_OUTPUT
                else:
                    yield from function(quantizer)
                    yield from quantizer.budget.shapes_left_out()
            except StopCheck as stop:
                yield stop.finding

        return check(id, **{**QUANTIZER, "skip_reason": unless_torch, **fields})(run)

    return record


def scheme_of(spec: SubjectSpec) -> str | None:
    return declared_op(spec).scheme


def unless_torch(subject: SubjectInfo) -> str | None:
    return (
        None
        if subject.spec.array in (None, "torch")
        else "it applies to quantizers of torch tensors"
    )


def unless_object(subject: SubjectInfo) -> str | None:
    return (
        unless_torch(subject)
        if subject.family == "object"
        else "it applies to quantizer objects, not functions"
    )
