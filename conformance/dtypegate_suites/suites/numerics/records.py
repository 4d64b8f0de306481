"""Three ways to write a numerics check: as findings, as cases, or as matrices of values."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from dtypegate.authoring import (
    Check,
    Finding,
    SubjectInfo,
)
from dtypegate_suites.quantizers.lazy import (
    calling,
    outputs,
)
from dtypegate_suites.quantizers.records import (
    NO_OUTPUT,
    QUANTIZER,
    pins_bytes,
    quantizer_check,
)

if TYPE_CHECKING:
    from dtypegate_suites.quantizers.by_bytes.pinned import Matrices
    from dtypegate_suites.quantizers.calling import Quantizer
    from dtypegate_suites.quantizers.cases import Case
    from dtypegate_suites.quantizers.judged import Judged

#: The matrices of the checks on arithmetic, by the check's name.
MATRICES: dict[str, Matrices] = {}
#: The cases of the checks on shapes, by the check's name.
CASES: dict[str, Callable[[Judged], Iterable[Case]]] = {}

# Arrays of other kinds need no torch.
NUMERICS = {**QUANTIZER, "needs": ("numpy",), "skip_reason": None}


def unless_bytes(subject: SubjectInfo) -> str | None:
    return None if pins_bytes(subject.spec) else "it compares bytes, which --recipe asks for"


def unless_values(subject: SubjectInfo) -> str | None:
    return "with --recipe, the checks of bytes apply this law" if pins_bytes(subject.spec) else None


def numerics_check(
    name: str, **fields: Any
) -> Callable[[Callable[[Judged], Iterable[Finding]]], Check]:
    def record(function: Callable[[Judged], Iterable[Finding]]) -> Check:
        @functools.wraps(function)
        def run(quantizer: Quantizer) -> Iterable[Finding]:
            from dtypegate_suites.quantizers.judged import Judged

            try:
                judged = Judged(quantizer)
            except (calling.Raised, outputs.Malformed):
                return [NO_OUTPUT]
            return [NO_OUTPUT] if judged.pinned and judged.pinned.misfit else function(judged)

        return quantizer_check(f"numerics.{name}", **{**NUMERICS, **fields})(run)

    return record


def on_cases(name: str, **fields: Any) -> Callable[[Callable[[Judged], Iterable[Case]]], Check]:
    def record(function: Callable[[Judged], Iterable[Case]]) -> Check:
        CASES[name] = function
        run = functools.wraps(function)(lambda judged: judged.judge(function(judged)))
        return numerics_check(name, **fields)(run)

    return record


def on_matrices(name: str, **fields: Any) -> Callable[[Matrices], Check]:
    def record(matrices: Matrices) -> Check:
        MATRICES[name] = matrices
        run = functools.wraps(matrices)(lambda judged: judged.judge(judged.pinned.cases(matrices)))
        return numerics_check(name, skip_reason=unless_bytes, **fields)(run)

    return record
