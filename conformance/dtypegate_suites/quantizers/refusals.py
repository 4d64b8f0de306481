"""What to report when a quantizer raises: a warning if it may refuse the input, else a failure."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from dtypegate.authoring import Finding, Status, listing
from dtypegate_suites.oracle.layouts import Shape
from dtypegate_suites.oracle.storage import BlockFormat
from dtypegate_suites.quantizers.arrays import DEFAULT_MODE
from dtypegate_suites.quantizers.calling import Quantizer
from dtypegate_suites.quantizers.cases import Case, Position
from dtypegate_suites.quantizers.errors import Raised
from dtypegate_suites.quantizers.shrink import shrink


def should_take(quantizer: Quantizer, case: Case) -> bool:
    """Whether the case is a plain finite matrix, of a shape and dtype that the quantizer takes."""
    is_plain = not case.view and case.mode in (None, DEFAULT_MODE)
    is_finite = bool(np.isfinite(case.values).all())
    return is_plain and is_finite and quantizer.accepts(case.shape, case.dtype)


def failure(
    quantizer: Quantizer, case: Case, error: Raised, format: BlockFormat, unit: Shape
) -> Finding:
    """For a case that it should take. The repro has the smallest input that still raises."""

    def fails(smaller: Case, at: Position) -> bool:
        return not quantizer.takes(smaller) and should_take(quantizer, smaller)

    smallest, _ = shrink(case, (0, 0), format, unit, fails)
    return Finding(
        Status.FAIL,
        f"finite values in {smallest} raise {error}",
        cause="raises:finite-values",
        repro=quantizer.program(smallest, "quantize(x)"),
        law="A quantizer that takes a shape and dtype takes any finite values in them.",
        remedy="Handle zeros and extreme magnitudes too.",
    )


def warning(message: str, what: str, repro: str) -> Finding:
    """For input that it may refuse. `what` is the detail of the cause."""
    return Finding(
        Status.WARN,
        message,
        cause=f"refuses:{what}",
        repro=repro,
        law="Refusing an input is safe, but callers have to work around it.",
        remedy="Handle such input, or document that it is refused.",
    )


def out_of_memory(inputs: Sequence[str]) -> Finding:
    return Finding(Status.SKIP, f"memory ran out for {listing(inputs, most=2)}")
