"""A few small inputs that tell apart the recipes of one format."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from dtypegate_suites.oracle.elements import Array, midpoints
from dtypegate_suites.oracle.formats import E4M3, FLOAT32, FloatFormat
from dtypegate_suites.oracle.recipe import Recipe
from dtypegate_suites.oracle.storage import TENSOR
from dtypegate_suites.quantizers import blocks


def of_the_scales(recipe: Recipe, dtype: FloatFormat) -> Iterator[Array]:
    """Typical, zero, tiny and huge blocks, and the amaxes at which a power-of-two scale changes."""
    random = np.random.RandomState(0)
    everyday = _everyday(random, 10 if _scales_are_costly(recipe) else 48)
    extremes = _extremes(dtype, 6 if _scales_are_costly(recipe) else 24)
    if recipe.format.two_level:
        tops = [*everyday[: 12 if dtype is FLOAT32 else 5], *extremes[1::4]]
        for top in tops:
            amaxes = np.append(top, top * np.exp2(-random.uniform(0, 21, 23)))
            yield from _apart(np.vstack([_runs(amaxes, recipe), _zeros(top, recipe)]), recipe)
        yield from _apart(_zeros(0, recipe), recipe)
        return
    amaxes = np.concatenate([everyday, extremes, _boundaries(recipe, dtype)])
    yield from _apart(np.vstack([_runs(amaxes, recipe), _zeros(3e4, recipe)]), recipe)


def of_the_last_bit(recipe: Recipe, dtype: FloatFormat) -> Iterator[Array]:
    """Values on and next to this recipe's rounding ties, and amaxes around its floors."""
    random = np.random.RandomState(1)
    if recipe.format.two_level:
        for top in _everyday(random, 12 if dtype is FLOAT32 else 3):
            ties = random.choice(midpoints(E4M3), 23).astype(np.float64) * top / E4M3.max
            amaxes = np.append(top, blocks.nudged(ties, dtype, random.choice([-1, 0, 1], 23)))
            yield from _apart(blocks.runs_near_ties(amaxes, recipe, dtype), recipe)
    else:
        amaxes = _everyday(random, 6 if _scales_are_costly(recipe) else 24)
        amaxes = np.append(amaxes, np.outer(recipe.breakpoints, [0.4, 0.9, 1.1, 2.5]))
        yield from _apart(blocks.runs_near_ties(amaxes, recipe, dtype), recipe)
    yield blocks.tie_matrix(recipe, dtype)


def with_nan(recipe: Recipe, dtype: FloatFormat) -> Iterator[Array]:
    runs = _runs(np.array([1.0, 3.0, 5.0, 7.0]), recipe)
    runs[0, 0], runs[1, -1], runs[2, 3], runs[3] = np.nan, np.nan, -np.nan, np.nan
    yield from _apart(runs, recipe)


def _scales_are_costly(recipe: Recipe) -> bool:
    """Whether testing one more scale needs a separate call or a large tile."""
    return recipe.format.block == TENSOR or blocks.is_large_tile(recipe)


def _apart(runs: Array, recipe: Recipe) -> Iterator[Array]:
    return blocks.scaled_apart(runs, recipe, most=len(runs))


def _everyday(random: np.random.RandomState, count: int) -> Array:
    return np.asarray(random.uniform(1, 2, count) * np.exp2(random.randint(-3, 9, count)))


def _extremes(dtype: FloatFormat, count: int) -> Array:
    """Amaxes from the smallest subnormal up, densest where a scale or its inverse overflows."""
    least = np.log2(dtype.smallest)
    low = np.linspace(least, dtype.emin + 10, count)
    between = np.linspace(dtype.emin + 14, -4, count // 3)
    return np.append(1.3 * np.exp2([*low, *between]), dtype.max * np.array([0.3, 0.8, 1]))


def _boundaries(recipe: Recipe, dtype: FloatFormat) -> Array:
    """Amaxes at which a scale changes. A rounded log2 errs only far from 1, and only in float32."""
    element, far = recipe.element, min(dtype.emax - 2, 60)
    mantissas = [1, element.max / 2**element.emax]
    if _scales_are_costly(recipe):
        marks = np.array(mantissas[1:]) * 2.0**-far if dtype is FLOAT32 else np.array([])
    else:
        mantissas += [1.75, 2 - 2.0 ** -(element.precision + 1)]
        marks = np.outer(np.exp2([-far, element.emax - 2, element.emax, far]), mantissas)
    if _scales_are_costly(recipe) or dtype is not FLOAT32:
        return blocks.with_neighbours(marks, dtype)
    marks = np.append(marks, element.max * np.exp2([-150, -127, -126]))
    past = blocks.nudged(element.max * np.exp2([[3], [5], [-9]]), dtype, np.arange(1, 7))
    return np.append(blocks.with_neighbours(marks, dtype), past)


def _runs(amaxes: Array, recipe: Recipe) -> Array:
    """A run for each amax. Some are skewed or all of one sign, to exercise zero points."""
    random = np.random.RandomState(2)
    lowest = np.resize([-1, -0.6, -1, 0.2, -0.1], len(amaxes))[:, None]
    runs = random.uniform(lowest, 1, (len(amaxes), blocks.run_width(recipe)))
    runs[:, 0] = 1
    return blocks.rotated(runs * (amaxes * np.resize([1, -1], len(amaxes)))[:, None])


def _zeros(top: float, recipe: Recipe) -> Array:
    """A block of zeros, and one with amax `top` whose other values round or underflow to zero."""
    width = blocks.run_width(recipe)
    zeros = np.resize([0.0, -0.0], width)
    small = np.resize(np.exp2([-np.inf, -4, -10, -13, -18, -23, -125, -132]).repeat(2), width)
    small = np.minimum(small * np.resize([1, -1], width), top) if top else zeros.copy()
    small[4] = top
    return np.array([zeros, np.clip(small, -top, top)])
