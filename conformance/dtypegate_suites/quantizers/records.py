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
    check,
)

if TYPE_CHECKING:
    from dtypegate_suites.quantizers.calling import Quantizer

#: Stands for a recipe that is to be found out.
AUTO = "auto"
NO_OUTPUT = Finding(Status.SKIP, "it gives no codes and scales to work with; see numerics.output")

#: The fields that every check of a quantizer has.
QUANTIZER: dict[str, Any] = {
    "kind": "quantizer",
    "needs": ("torch", "numpy"),
    "warm_up": functools.partial(importlib.import_module, f"{__package__}.by_bytes.judge"),
}


def quantizer_check(
    id: str, **fields: Any
) -> Callable[[Callable[[Quantizer], Iterable[Finding]]], Check]:
    """As `check`, for a function of a quantizer that gives output; others are skipped."""

    def record(function: Callable[[Quantizer], Iterable[Finding]]) -> Check:
        @functools.wraps(function)
        def run(subject: QuantizerSubject, context: Context) -> Iterator[Finding]:
            from dtypegate_suites.quantizers.calling import Quantizer, Raised
            from dtypegate_suites.quantizers.outputs import Malformed

            try:
                quantizer = Quantizer(subject, context)
                quantizer(quantizer.plain)
            except (Raised, Malformed):
                yield NO_OUTPUT
            else:
                yield from function(quantizer)

        return check(id, **{**QUANTIZER, **fields})(run)

    return record


def unless_object(subject: SubjectInfo) -> str | None:
    return None if subject.family == "object" else "it applies to quantizer objects, not functions"
