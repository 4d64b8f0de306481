"""The numerics suite: a quantizer's bytes against the oracle's, and what is wrong with them."""

from __future__ import annotations

from dtypegate.authoring import SubjectSpec, Suite, UsageError
from dtypegate_suites.oracle.recipe import AUTO, parse_recipe
from dtypegate_suites.suites.numerics.checks import CHECKS
from dtypegate_suites.suites.numerics.versions import SAME_BYTES

__all__ = ["SUITE"]


def _validate(spec: SubjectSpec) -> None:
    if spec.recipe and spec.recipe != AUTO:
        try:
            parse_recipe(spec.recipe)
        except ValueError as error:
            raise UsageError(f"{spec.label}: {error}. The recipe `auto` finds it out.") from None
    if not 0 <= spec.tolerance < 1:
        raise UsageError(
            f"{spec.label}: tolerance is a relative error, at least 0 and below 1, "
            f"not {spec.tolerance}. "
            "1e-6 admits a few units in the last place of float32."
        )


SUITE = Suite(
    "numerics",
    "A quantizer gives its recipe's bytes on every input.",
    (*CHECKS, SAME_BYTES),
    validate=_validate,
)
