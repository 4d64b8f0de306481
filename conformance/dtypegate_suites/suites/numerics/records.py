"""Three ways to write a numerics check: as findings, as cases, or as matrices of values."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from dtypegate.authoring import Check, Finding, Status, SubjectInfo
from dtypegate_suites.quantizers.errors import Malformed, Raised
from dtypegate_suites.quantizers.ops.parsing import GEMM
from dtypegate_suites.quantizers.records import (
    NO_OUTPUT,
    QUANTIZER,
    pins_bytes,
    quantizer_check,
    scheme_of,
)

if TYPE_CHECKING:
    from dtypegate_suites.quantizers.blocks import Matrices
    from dtypegate_suites.quantizers.calling import Quantizer
    from dtypegate_suites.quantizers.cases import Case
    from dtypegate_suites.quantizers.judged import Judged

#: The matrices of the checks on arithmetic, by the check's name.
MATRICES: dict[str, Matrices] = {}
#: The cases of the checks on shapes, by the check's name.
CASES: dict[str, Callable[[Judged], Iterable[Case]]] = {}

# Arrays of other kinds need no torch.
NUMERICS = {**QUANTIZER, "needs": ("numpy",), "skip_reason": None}


SkipReason = Callable[[SubjectInfo], "str | None"]
FOR_OTHER_OPS = "it is for another kind of kernel; see --op"
_OTHER_OP = Finding(Status.SKIP, "it does not compute the declared op; see numerics.op")


def unless_scheme(scheme: str) -> SkipReason:
    return lambda subject: None if scheme_of(subject.spec) == scheme else FOR_OTHER_OPS


def unless_bytes(subject: SubjectInfo) -> str | None:
    if subject.spec.op:
        return FOR_OTHER_OPS
    return None if pins_bytes(subject.spec) else "it compares bytes, which --recipe asks for"


def unless_values(subject: SubjectInfo) -> str | None:
    return "with --recipe, the byte checks cover this" if pins_bytes(subject.spec) else None


def numerics_check(
    name: str,
    *,
    skip_reason: SkipReason = lambda subject: None,
    of_any_op: bool = False,
    **fields: Any,
) -> Callable[[Callable[[Judged], Iterable[Finding]]], Check]:
    """A check that needs the quantizer's format.

    It is skipped for a kernel that computes a different op than declared, unless `of_any_op`.
    """

    def record(function: Callable[[Judged], Iterable[Finding]]) -> Check:
        @functools.wraps(function)
        def run(quantizer: Quantizer) -> Iterable[Finding]:
            from dtypegate_suites.quantizers.judged import Judged
            from dtypegate_suites.quantizers.ops.fused import find_mistake

            try:
                judged = Judged(quantizer)
            except (Raised, Malformed):
                return [NO_OUTPUT]
            if judged.pinned and judged.pinned.size_mismatch:
                return [NO_OUTPUT]
            return [_OTHER_OP] if not of_any_op and find_mistake(judged) else function(judged)

        def reason(subject: SubjectInfo) -> str | None:
            if scheme_of(subject.spec) == GEMM:
                return FOR_OTHER_OPS
            return skip_reason(subject)

        return kernel_check(name, skip_reason=reason, **fields)(run)

    return record


def kernel_check(
    name: str, **fields: Any
) -> Callable[[Callable[[Quantizer], Iterable[Finding]]], Check]:
    """A check that needs no format, and so applies to a GEMM too."""
    return quantizer_check(f"numerics.{name}", **{**NUMERICS, **fields})


def on_cases(name: str, **fields: Any) -> Callable[[Callable[[Judged], Iterable[Case]]], Check]:
    """A check whose function yields the inputs to judge."""

    def record(function: Callable[[Judged], Iterable[Case]]) -> Check:
        CASES[name] = function
        run = functools.wraps(function)(lambda judged: judged.judge(function(judged)))
        return numerics_check(name, **fields)(run)

    return record


def on_matrices(name: str, **fields: Any) -> Callable[[Matrices], Check]:
    """A check of bytes whose function yields matrices for a recipe and an input dtype."""

    def record(matrices: Matrices) -> Check:
        MATRICES[name] = matrices
        run = functools.wraps(matrices)(lambda judged: judged.judge(judged.pinned.cases(matrices)))
        return numerics_check(name, skip_reason=unless_bytes, **fields)(run)

    return record
