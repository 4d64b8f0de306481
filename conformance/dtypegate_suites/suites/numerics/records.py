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
    quantizer_check,
)

if TYPE_CHECKING:
    from dtypegate_suites.quantizers.by_bytes.pinned import Matrices, Pinned
    from dtypegate_suites.quantizers.calling import Quantizer
    from dtypegate_suites.quantizers.cases import Case

#: The matrices of the checks on arithmetic, by the check's name.
MATRICES: dict[str, Matrices] = {}


def _without_recipe(subject: SubjectInfo) -> str | None:
    return None if subject.spec.recipe else "it needs --recipe"


NUMERICS = {**QUANTIZER, "skip_reason": _without_recipe}


def numerics_check(
    name: str, **fields: Any
) -> Callable[[Callable[[Pinned], Iterable[Finding]]], Check]:
    def record(function: Callable[[Pinned], Iterable[Finding]]) -> Check:
        @functools.wraps(function)
        def run(quantizer: Quantizer) -> Iterable[Finding]:
            from dtypegate_suites.quantizers.by_bytes.pinned import Pinned

            try:
                pinned = Pinned(quantizer)
            except (calling.Raised, outputs.Malformed):
                return [NO_OUTPUT]
            return [NO_OUTPUT] if pinned.misfit else function(pinned)

        return quantizer_check(f"numerics.{name}", **{**NUMERICS, **fields})(run)

    return record


def on_cases(name: str, **fields: Any) -> Callable[[Callable[[Pinned], Iterable[Case]]], Check]:
    def record(function: Callable[[Pinned], Iterable[Case]]) -> Check:
        @functools.wraps(function)
        def run(pinned: Pinned) -> Iterable[Finding]:
            from dtypegate_suites.quantizers.by_bytes.judge import judge

            return judge(pinned, function(pinned))

        return numerics_check(name, **fields)(run)

    return record


def on_matrices(name: str, **fields: Any) -> Callable[[Matrices], Check]:
    def record(matrices: Matrices) -> Check:
        MATRICES[name] = matrices
        in_each_dtype = functools.wraps(matrices)(lambda pinned: pinned.cases(matrices))
        return on_cases(name, **fields)(in_each_dtype)

    return record
