"""The numerics suite: a quantizer's values against the laws, and its bytes against a recipe's."""

from __future__ import annotations

from dtypegate.authoring import SubjectSpec, Suite, UsageError
from dtypegate_suites.quantizers.records import AUTO
from dtypegate_suites.suites.numerics import (
    arithmetic,
    calls,
    conditions,
    cuda,
    results,
    shapes,
    values,
)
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
    "A quantizer gives sound values on every input, and with a recipe that recipe's bytes.",
    (
        *results.CHECKS,
        *values.CHECKS,
        *arithmetic.CHECKS,
        *shapes.CHECKS,
        *conditions.CHECKS,
        *calls.CHECKS,
        dequantize,
        explore,
        *cuda.CHECKS,
        SAME_BYTES,
    ),
    validate=_validate,
)
