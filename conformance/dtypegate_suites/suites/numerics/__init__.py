"""The numerics suite: a quantizer's bytes against the oracle's, and what is wrong with them."""

from __future__ import annotations

from dtypegate.authoring import SubjectSpec, Suite, UsageError
from dtypegate_suites.quantizers.records import AUTO
from dtypegate_suites.suites.numerics import arithmetic, calls, cuda, results, shapes
from dtypegate_suites.suites.numerics.dequantize import dequantize
from dtypegate_suites.suites.numerics.explore import explore
from dtypegate_suites.suites.numerics.versions import SAME_BYTES

__all__ = ["SUITE"]


def _validate(spec: SubjectSpec) -> None:
    if spec.recipe and spec.recipe != AUTO:
        from dtypegate_suites.oracle.recipes import parse_recipe

        try:
            parse_recipe(spec.recipe)
        except ValueError as error:
            raise UsageError(f"{spec.label}: {error}. The recipe `auto` finds it out.") from None


SUITE = Suite(
    "numerics",
    "A quantizer gives its recipe's bytes on every input.",
    (
        *results.CHECKS,
        *arithmetic.CHECKS,
        *shapes.CHECKS,
        *calls.CHECKS,
        dequantize,
        explore,
        *cuda.CHECKS,
        SAME_BYTES,
    ),
    validate=_validate,
)
