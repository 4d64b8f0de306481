"""A quantizer, and the recipe whose bytes it must give."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property

from dtypegate_suites.oracle.elements import round_to
from dtypegate_suites.oracle.formats import FloatFormat
from dtypegate_suites.oracle.layouts import Shape
from dtypegate_suites.oracle.recipe import Recipe
from dtypegate_suites.oracle.recipes import has_format, parse_recipe
from dtypegate_suites.oracle.storage import BlockFormat
from dtypegate_suites.quantizers.blocks import Matrices
from dtypegate_suites.quantizers.by_bytes.compare import ByteComparison, compare, size_mismatch
from dtypegate_suites.quantizers.by_bytes.identify import (
    Match,
    nearest_recipe,
    unit_shape,
    usual_format,
)
from dtypegate_suites.quantizers.calling import Quantizer
from dtypegate_suites.quantizers.cases import Case, exact_case
from dtypegate_suites.quantizers.errors import Malformed, Raised
from dtypegate_suites.quantizers.records import AUTO


class Pinned:
    """The constructor raises `Malformed` if no recipe is declared and none fits."""

    def __init__(self, quantizer: Quantizer, recipe: Recipe | None = None) -> None:
        self.quantizer, self.plain = quantizer, quantizer.plain
        self.output = quantizer(self.plain)
        text = quantizer.subject.spec.recipe or AUTO
        self.declared = recipe or (None if text == AUTO else parse_recipe(text))
        if self.declared:
            self.recipe: Recipe = self.declared
        elif self.match:
            self.recipe = self.match.recipe
        else:
            raise Malformed(f"{self.output}, which fits no known recipe")

    @cached_property
    def match(self) -> Match | None:
        """The recipe that comes nearest to the quantizer's bytes."""
        matches = []
        for format in self._formats():
            if match := nearest_recipe(self.quantizer, format, self.declared):
                if match.exact:
                    return match
                matches.append(match)
        if not matches and (usual := usual_format(self.quantizer, self.declared)):
            return nearest_recipe(self.quantizer, usual, self.declared)
        return min(matches, key=lambda match: match.distance, default=None)

    def _formats(self) -> Iterator[BlockFormat]:
        """The declared format if the output has its sizes, and then the detected one."""
        declared = self.declared
        if declared and not size_mismatch(self.output, declared, self.plain.shape):
            yield declared.format
        found = self.quantizer.format
        if found and not (declared and has_format(declared, found)):
            yield found

    @property
    def size_mismatch(self) -> str | None:
        return size_mismatch(self.output, self.recipe, self.plain.shape)

    @cached_property
    def unit(self) -> Shape:
        """The smallest shape of whole blocks that it takes. Regular inputs are multiples of it."""
        return unit_shape(self.quantizer, self.recipe.format)

    def cases(self, matrices: Matrices, dtypes: Iterable[FloatFormat] = ()) -> Iterator[Case]:
        for dtype in dtypes or self.quantizer.dtypes:
            for matrix in matrices(self.recipe, dtype):
                yield exact_case(matrix, dtype).repeated_to(self.unit)

    def compare(
        self, case: Case, recipe: Recipe | None = None, tolerance: float = 0.0
    ) -> ByteComparison:
        tolerance = tolerance or self.quantizer.subject.spec.tolerance
        return compare(case, recipe or self.recipe, self.quantizer(case), tolerance)

    @cached_property
    def statefulness(self) -> str | None:
        """Gives "unsteady" if earlier calls change results, and "stale" if scales never change."""
        larger = self.plain.with_values(round_to(self.plain.values * 48, self.plain.dtype))
        try:
            between, after = self.quantizer(larger), self.quantizer(self.plain)
        except (Raised, Malformed):
            return None
        if not after.same_as(self.output):
            return "unsteady"
        return "stale" if between.same_as(self.output, but="codes") else None
