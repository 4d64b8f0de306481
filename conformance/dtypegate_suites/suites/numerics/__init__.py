"""The `numerics` suite: a quantizer's values obey the laws, and its bytes match its recipe."""

from __future__ import annotations

from dtypegate.authoring import QuantizerSubject, SubjectSpec, Suite, UsageError
from dtypegate_suites.quantizers.ops.loading import load_op
from dtypegate_suites.quantizers.ops.parsing import DELAYED, GEMM, declared_op
from dtypegate_suites.quantizers.records import AUTO
from dtypegate_suites.suites.numerics import (
    arithmetic,
    calls,
    conditions,
    cuda,
    gemm,
    ops,
    results,
    shapes,
    values,
)
from dtypegate_suites.suites.numerics.dequantize import dequantize
from dtypegate_suites.suites.numerics.explore import explore
from dtypegate_suites.suites.numerics.versions import SAME_BYTES

__all__ = ["SUITE"]


def _validate_op(spec: SubjectSpec) -> None:
    scheme = declared_op(spec).scheme
    if scheme == GEMM:
        from dtypegate_suites.quantizers.gemm.storage import operand_recipes

        operand_recipes(spec)
    elif spec.recipe_b:
        raise UsageError("--recipe-b is for the second operand of --op gemm.")
    if spec.op and (spec.match == "bytes" or spec.tolerance):
        raise UsageError("an op is judged on values, so leave out --match bytes and --tolerance.")
    if scheme == DELAYED and spec.array not in (None, "torch"):
        raise UsageError("--op delayed takes torch tensors only.")


def _validate(spec: SubjectSpec) -> None:
    try:
        _validate_op(spec)
    except UsageError as error:
        raise UsageError(f"{spec.label}: {error}") from None
    if spec.recipe and spec.recipe != AUTO:
        from dtypegate_suites.oracle.recipes import parse_recipe

        try:
            parse_recipe(spec.recipe)
        except ValueError as error:
            raise UsageError(f"{spec.label}: {error}. The recipe `auto` detects it.") from None


SUITE = Suite(
    "numerics",
    "A quantizer gives accurate values on every input and, if a recipe is named, its exact bytes.",
    (
        *results.CHECKS,
        *values.CHECKS,
        *ops.CHECKS,
        *gemm.CHECKS,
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
    validate_loaded=lambda subject: isinstance(subject, QuantizerSubject) and load_op(subject),
)
