"""A quantizer together with the recipe that it is held to."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from dtypegate_suites.oracle.elements import Array, round_to
from dtypegate_suites.oracle.formats import FloatFormat
from dtypegate_suites.oracle.layouts import Shape
from dtypegate_suites.oracle.recipe import Recipe
from dtypegate_suites.oracle.recipes import parse_recipe
from dtypegate_suites.quantizers.by_bytes.compare import ByteComparison, compare, misfit
from dtypegate_suites.quantizers.by_bytes.identify import Match, matches
from dtypegate_suites.quantizers.calling import Quantizer, Raised
from dtypegate_suites.quantizers.cases import Case, exact_case
from dtypegate_suites.quantizers.outputs import Malformed
from dtypegate_suites.quantizers.records import AUTO

Matrices = Callable[[Recipe, FloatFormat], Iterable[Array]]


class Pinned:
    """Making one raises `Malformed` if no recipe is declared and none fits."""

    def __init__(self, quantizer: Quantizer, recipe: Recipe | None = None) -> None:
        self.quantizer, self.plain = quantizer, quantizer.plain
        self.output = quantizer(self.plain)
        text = quantizer.subject.spec.recipe or AUTO
        self.declared = recipe or (None if text == AUTO else parse_recipe(text))
        if self.declared is None and not self.matches:
            raise Malformed(f"{self.output}, which fits no known recipe")
        self.recipe: Recipe = self.declared or self.matches[0].recipe

    @cached_property
    def matches(self) -> list[Match]:
        return matches(self.quantizer, self.declared)

    @property
    def misfit(self) -> str | None:
        return misfit(self.output, self.recipe, self.plain.shape)

    @cached_property
    def unit(self) -> Shape:
        """Inputs that are to be ordinary in shape are multiples of this."""
        return self.quantizer.smallest_shape(self.recipe.format.block.on((1, 16)))

    def cases(self, matrices: Matrices, dtypes: Iterable[FloatFormat] = ()) -> Iterator[Case]:
        for dtype in dtypes or self.quantizer.dtypes:
            for matrix in matrices(self.recipe, dtype):
                yield exact_case(matrix, dtype).repeated_to(self.unit)

    def compare(self, case: Case) -> ByteComparison:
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
        return "stale" if between.same_as(self.output, but="codes") else None
