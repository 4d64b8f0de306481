"""A quantizer together with the recipe that it is held to."""

from __future__ import annotations

from functools import cached_property

from dtypegate.authoring import Context, QuantizerSubject
from dtypegate_suites.oracle.elements import round_to
from dtypegate_suites.oracle.layout import Shape
from dtypegate_suites.oracle.recipe import AUTO, Recipe, parse_recipe
from dtypegate_suites.suites.numerics.cases import Case
from dtypegate_suites.suites.numerics.compare import Comparison, compare
from dtypegate_suites.suites.numerics.identify import Match, matches
from dtypegate_suites.suites.numerics.outputs import Malformed
from dtypegate_suites.suites.numerics.quantizer import Quantizer, Raised


class Trial:
    """Making one raises `Raised` or `Malformed` if the subject gives nothing to compare."""

    def __init__(self, subject: QuantizerSubject, context: Context) -> None:
        self.quantizer = Quantizer(subject, context)
        self.plain = self.quantizer.plain
        self.output = self.quantizer(self.plain)
        text = subject.spec.recipe or AUTO
        self.declared = None if text == AUTO else parse_recipe(text)
        if self.declared is None and not self.matches:
            raise Malformed(f"{self.output.description}, which fits no known recipe")
        self.recipe: Recipe = self.declared or self.matches[0].recipe

    @cached_property
    def matches(self) -> list[Match]:
        return matches(self.quantizer, self.declared)

    @property
    def misfit(self) -> str | None:
        return self.output.misfit(self.recipe, self.plain.shape)

    @cached_property
    def unit(self) -> Shape:
        """Inputs that are to be ordinary in shape are multiples of this."""
        return self.quantizer.smallest_shape(self.recipe.block or (1, 16))

    def compare(self, case: Case) -> Comparison:
        tolerance = self.quantizer.subject.spec.tolerance
        return compare(case, self.recipe, self.quantizer(case), tolerance)

    @cached_property
    def memory(self) -> str | None:
        """How a call with larger values shows in later ones: "unsteady", "stale" or not at all."""
        loud = self.plain.with_values(round_to(self.plain.values * 48, self.plain.dtype))
        try:
            between, after = self.quantizer(loud), self.quantizer(self.plain)
        except (Raised, Malformed):
            return None
        if not after.same_as(self.output):
            return "unsteady"
        return "stale" if between.scaled_like(self.output) else None
