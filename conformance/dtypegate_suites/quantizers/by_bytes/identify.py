"""Identifying which recipe a quantizer implements."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dtypegate_suites.oracle.elements import round_to
from dtypegate_suites.oracle.formats import FLOAT16, FloatFormat
from dtypegate_suites.oracle.layouts import LINEAR, SWIZZLED, Shape, round_up
from dtypegate_suites.oracle.recipe import Recipe
from dtypegate_suites.oracle.recipes import FAMILIES, has_format, make_recipe, recipes_for, varied
from dtypegate_suites.oracle.storage import BlockFormat
from dtypegate_suites.quantizers import blocks
from dtypegate_suites.quantizers.by_bytes import probes
from dtypegate_suites.quantizers.by_bytes.compare import (
    ByteComparison,
    Mismatch,
    compare,
    size_mismatch,
)
from dtypegate_suites.quantizers.by_bytes.sample import Sample
from dtypegate_suites.quantizers.by_bytes.search import descend, misses
from dtypegate_suites.quantizers.calling import Quantizer
from dtypegate_suites.quantizers.cases import Case, exact_case
from dtypegate_suites.quantizers.errors import Malformed, Raised
from dtypegate_suites.quantizers.refusals import should_take

# Powers of two for some rows of the probe input. The small ones give NVFP4 subnormal scales, which
# its variants treat differently.
_ROW_EXPONENTS = (0, 1, 0, -2, 0, -12, 0, -15)


class Match(NamedTuple):
    recipe: Recipe
    #: Whether it gives the bytes of every input that the search tried.
    exact: bool
    #: The shares of the codes and of the scales that differ.
    codes: float
    scales: float

    @property
    def distance(self) -> float:
        return self.codes + self.scales


def probe_input(quantizer: Quantizer) -> Case:
    """A typical input whose rows differ in magnitude."""
    plain = quantizer.plain
    exponents = np.resize(np.repeat(_ROW_EXPONENTS, 16), plain.shape[0])
    return plain.with_values(round_to(plain.values * np.exp2(exponents)[:, None], plain.dtype))


def unit_shape(quantizer: Quantizer, format: BlockFormat) -> Shape:
    """The fewest whole blocks that the quantizer takes."""
    height, width = block = format.block.on((1, 16))
    rows, columns = quantizer.smallest_shape(block)
    return round_up(rows, height), round_up(columns, width)


def nearest_recipe(
    quantizer: Quantizer, format: BlockFormat, declared: Recipe | None = None
) -> Match | None:
    """The recipe of this format that comes nearest to the quantizer's bytes, if a family has it.

    Ties go to the recipe nearest to `declared`, or else to the one with the shortest text.
    """
    if format.layout.name == "row-major" and not (declared and has_format(declared, format)):
        format = replace(format, layout=LINEAR)
    starts = _starts(format, declared)
    if not starts:
        return None
    probing = _Probing(quantizer, unit_shape(quantizer, format))
    coarse = probing.samples(probes.of_the_scales, starts[0])
    if not coarse:
        return None
    matches = []
    for start in starts:
        recipe = descend(start, coarse, start)
        samples = coarse + probing.samples(probes.of_the_last_bit, recipe)
        recipe = descend(recipe, samples, start)
        missed = misses(recipe, samples)
        codes = missed.codes / sum(sample.codes.size for sample in samples)
        scales = min(missed.scales / sum(sample.scales.size for sample in samples), 1)
        matches.append(Match(recipe, missed.are_none, codes, scales))
        if not missed.scales:
            break
    best = min(matches, key=lambda match: match.distance)
    if probing.loses_nan(best.recipe):
        return best._replace(recipe=varied(best.recipe, nan="lost") or best.recipe)
    return best


def gives_exact_bytes(quantizer: Quantizer, recipe: Recipe, cases: Iterable[Case]) -> bool:
    """Whether pinning the recipe, with no tolerance, would give no failure on these cases."""
    for case in cases:
        try:
            if compare(case, recipe, quantizer(case)).failures:
                return False
        except Malformed:
            return False
        except Raised:
            if should_take(quantizer, case):
                return False
    return True


def usual_format(quantizer: Quantizer, declared: Recipe | None) -> BlockFormat | None:
    """Of the usual formats that have the output's sizes, the one whose bytes come nearest."""
    case = probe_input(quantizer)
    output = quantizer(case)
    fitting = [
        r for r in (declared, *_usual_recipes()) if r and not size_mismatch(output, r, case.shape)
    ]
    nearest = min(fitting, key=lambda r: _differing(compare(case, r, output)), default=None)
    return nearest.format if nearest else None


def _usual_recipes() -> Iterator[Recipe]:
    for name, family in FAMILIES.items():
        default = make_recipe(name, {})
        keys = [key for key in ("element", "block") if key in family.options]
        for values in itertools.product(*(family.options[key].choices for key in keys)):
            for layout in (LINEAR, SWIZZLED) if default.format.scale.is_byte else (LINEAR,):
                options = dict(zip(keys, values, strict=True), scale_layout=layout.name)
                if recipe := varied(default, **options):
                    yield recipe
                    if recipe.format.two_level:
                        yield from recipes_for(replace(recipe.format, third=None))


def _differing(comparison: ByteComparison) -> float:
    expected, actual = comparison.expected, comparison.actual
    decode = comparison.recipe.format.scale.decode
    with np.errstate(all="ignore"):
        scales = ~np.isclose(decode(actual.scales), decode(expected.scales), rtol=0.02, atol=0)
    return float(np.mean(actual.codes != expected.codes) + np.mean(scales))


def _starts(format: BlockFormat, declared: Recipe | None) -> list[Recipe]:
    """Where to start searching: one recipe of each family with this format, without duplicates."""
    found = sorted(recipes_for(format), key=lambda recipe: len(recipe.text))
    if declared and has_format(declared, format):
        found.insert(0, declared)
    elif declared:
        found.sort(key=lambda recipe: recipe.name != declared.name)
    starts: dict[frozenset[str], Recipe] = {}
    for recipe in found:
        starts.setdefault(frozenset(recipe.options) - {"block"}, recipe)
    return list(starts.values())


class _Probing:
    """Calls the quantizer for the search, ignoring inputs that it refuses."""

    def __init__(self, quantizer: Quantizer, unit: Shape) -> None:
        self.quantizer, self.unit = quantizer, unit
        self.dtypes = list(dict.fromkeys([*quantizer.dtypes, FLOAT16]))

    def samples(self, matrices: blocks.Matrices, recipe: Recipe) -> list[Sample]:
        found = []
        for dtype in self.dtypes:
            results = [(c.case.values, c.actual) for c in self._run(matrices, recipe, dtype)]
            if results:
                found.append(Sample.of(dtype, results))
        return found

    def loses_nan(self, recipe: Recipe) -> bool:
        return any(
            Mismatch.NAN_LOST in compare(each.case, recipe, each.output).faults
            for dtype in self.dtypes
            for each in self._run(probes.with_nan, recipe, dtype)
        )

    def _run(
        self, matrices: blocks.Matrices, recipe: Recipe, dtype: FloatFormat
    ) -> Iterator[ByteComparison]:
        for matrix in blocks.oriented(matrices, recipe, dtype):
            case = exact_case(matrix, dtype).repeated_to(self.unit)
            try:
                output = self.quantizer(case)
            except (Raised, Malformed):
                continue
            if not size_mismatch(output, recipe, case.shape):
                yield ByteComparison(case, recipe, output)
