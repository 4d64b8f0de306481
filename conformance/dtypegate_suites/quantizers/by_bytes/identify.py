"""Which known recipe a quantizer implements."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dtypegate_suites.oracle.elements import round_to
from dtypegate_suites.oracle.formats import FLOAT16
from dtypegate_suites.oracle.recipe import Recipe
from dtypegate_suites.oracle.recipes import known_recipes, make_recipe
from dtypegate_suites.oracle.storage import FLOAT_SCALE
from dtypegate_suites.quantizers.by_bytes.compare import ByteComparison, compare, misfit
from dtypegate_suites.quantizers.calling import Quantizer, Raised
from dtypegate_suites.quantizers.cases import Case
from dtypegate_suites.quantizers.outputs import Malformed, Output

# Powers of two for some rows of the probe_input input. The small ones give NVFP4 subnormal scales,
# which its variants treat differently.
_ROW_EXPONENTS = (0, 1, 0, -2, 0, -12, 0, -15)


class Match(NamedTuple):
    recipe: Recipe
    exact: bool
    #: The shares of the codes and of the scales that differ.
    codes: float
    scales: float

    @property
    def distance(self) -> float:
        return self.codes + self.scales


def probe_input(quantizer: Quantizer) -> Case:
    """An unremarkable input on which no two known recipes agree."""
    plain = quantizer.plain
    exponents = np.resize(np.repeat(_ROW_EXPONENTS, 16), plain.shape[0])
    return plain.with_values(round_to(plain.values * np.exp2(exponents)[:, None], plain.dtype))


def matches(quantizer: Quantizer, declared: Recipe | None = None) -> list[Match]:
    """The recipes whose output has the subject's sizes, nearest first, `declared` on a tie."""
    cases = [probe_input(quantizer)]
    outputs = [quantizer(cases[0])]
    candidates = [declared] if declared else []
    candidates += known_recipes()
    candidates = [r for r in candidates if not misfit(outputs[0], r, cases[0].shape)]

    if candidates and not candidates[0].format.scale.is_byte:
        # A power-of-two scale hides in one tensor by luck, and amax_epsilon in any but a tiny one.
        plain = quantizer.plain
        tiny = 0.0 if plain.dtype is FLOAT16 else 2.0**-118
        for factor in (0.77, tiny):
            case = plain.with_values(round_to(plain.values * factor, plain.dtype))
            try:
                outputs.append(quantizer(case))
            except (Raised, Malformed):
                break
            cases.append(case)
        else:
            candidates += [e for r in candidates for e in _with_epsilon(r, cases[-1], outputs[-1])]

    tolerance = quantizer.subject.spec.tolerance
    found = []
    for recipe in dict.fromkeys(candidates):
        comparisons = [
            compare(c, recipe, o, tolerance) for c, o in zip(cases, outputs, strict=True)
        ]
        exact = not any(each.failures for each in comparisons)
        found.append(
            Match(recipe, exact, *np.mean([_differing(each) for each in comparisons], axis=0))
        )
    return sorted(found, key=lambda match: (not match.exact, match.distance))


def _differing(comparison: ByteComparison) -> tuple[float, float]:
    if misfit(comparison.output, comparison.recipe, comparison.case.shape):
        return 1.0, 1.0
    expected, actual = comparison.expected, comparison.actual
    # Nearly equal float scales count as equal: one that is a bit off is still the same recipe.
    slack = 1e-5 if comparison.recipe.format.scale is FLOAT_SCALE else 0
    scales = ~np.isclose(actual.scales, expected.scales, rtol=slack, atol=0)
    return float(np.mean(actual.codes != expected.codes)), float(np.mean(scales))


def _with_epsilon(recipe: Recipe, tiny: Case, output: Output) -> Iterator[Recipe]:
    """The recipe with the plainest amax_epsilon that gives the scale of a tiny tensor."""
    if "amax_epsilon" not in recipe.options or misfit(output, recipe, tiny.shape):
        return
    estimate = float(output.scales.flat[0]) * recipe.element.max
    if not 4 * float(np.abs(tiny.values).max()) < estimate < 100:
        return
    guesses = [f"1e{np.floor(np.log10(estimate)):.0f}", str(2.0 ** round(np.log2(estimate)))]
    guesses += [f"{estimate:.{digits}e}" for digits in range(9)]
    for guess in guesses:
        variant = make_recipe(recipe.name, {**recipe.options, "amax_epsilon": repr(float(guess))})
        if compare(tiny, variant, output).expected.scales.flat[0] == output.scales.flat[0]:
            yield variant
            return
