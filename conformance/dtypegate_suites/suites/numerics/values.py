"""Matrices that each press on one part of a recipe's arithmetic.

Each generator keeps clear of the others' subjects where it can, so that one fault fails few checks.
The caller rounds finite values to the input dtype.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from dtypegate_suites.oracle.elements import Array, midpoints
from dtypegate_suites.oracle.formats import BFLOAT16, E2M1, E4M3, FLOAT16, FLOAT32, FloatFormat
from dtypegate_suites.oracle.recipe import Recipe
from dtypegate_suites.oracle.scaling import NVFP4_RANGE
from dtypegate_suites.suites.numerics.blocks import (
    COLUMNS,
    block_height,
    both_signs,
    nudged,
    rotated,
    run_width,
    runs_below,
    runs_near_ties,
    scaled_apart,
    side_by_side,
    unscaled,
    with_neighbours,
)
from dtypegate_suites.suites.numerics.cases import noise

Matrices = Callable[[Recipe, FloatFormat], Iterator[Array]]

# The usual NaN, x86's negative one, and CUDA's with every bit set.
_NANS = np.array([0x7FC00000, 0xFFC00000, 0x7FFFFFFF], np.uint32).view(np.float32)


def cast(recipe: Recipe, dtype: FloatFormat) -> Iterator[Array]:
    magnitudes = np.array((FLOAT16 if dtype is FLOAT16 else BFLOAT16).magnitudes)
    yield unscaled(both_signs(magnitudes), recipe)
    # Larger values cannot have the scale 1, so they meet the cast under scales of their own.
    yield side_by_side(both_signs(magnitudes[magnitudes > 2.0**recipe.element.emax]), recipe)


def ties(recipe: Recipe, dtype: FloatFormat) -> Iterator[Array]:
    matrix = unscaled(both_signs(with_neighbours(midpoints(recipe.element), dtype)), recipe)
    yield matrix
    yield matrix / 8


def saturation(recipe: Recipe, dtype: FloatFormat) -> Iterator[Array]:
    # NVFP4 clips when its scale rounds down, most of all when that is subnormal or at its limit.
    exponents = (-8, -7, 2, 11, 13) if recipe.family == "nvfp4" else (recipe.element.emax,)
    mantissas = [*np.linspace(1, 2, 32, endpoint=False), float(nudged(2, dtype, -1))]
    amaxes = np.outer(np.exp2(exponents), mantissas).ravel()
    yield from scaled_apart(runs_below(amaxes, recipe, lowest=0.8), recipe, most=16)


def signed_zero(recipe: Recipe, dtype: FloatFormat) -> Iterator[Array]:
    yield unscaled(both_signs(recipe.element.smallest * np.array([0, 1 / 64, 1 / 4, 1])), recipe)


def subnormals(recipe: Recipe, dtype: FloatFormat) -> Iterator[Array]:
    element = recipe.element
    codes = np.arange(1, 4 * 2**element.mantissa_bits + 4) * element.smallest / 4
    yield unscaled(both_signs(codes), recipe)
    amaxes = 2.0**dtype.emin * np.array([1 / 32, 0.3, 0.99, 1, 2.6, 8])
    yield from scaled_apart(runs_below(amaxes, recipe), recipe)


def packing(recipe: Recipe, dtype: FloatFormat) -> Iterator[Array]:
    exact = both_signs(np.array(recipe.element.magnitudes[1:]))
    yield unscaled(np.random.RandomState(0).permutation(np.tile(exact, 8)), recipe)


def scale_boundaries(recipe: Recipe, dtype: FloatFormat) -> Iterator[Array]:
    if recipe.family == "nvfp4":
        for top in (float(NVFP4_RANGE), 63.0, 1.0):
            amaxes = [top, *with_neighbours(_nvfp4_boundaries(top), dtype)]
            yield from scaled_apart(both_signs(runs_below(amaxes, recipe)), recipe)
        return
    element = recipe.element
    exponents = [element.emax, -9, 14]
    if recipe.block and block_height(recipe) == 1:
        exponents += range(max(dtype.emin, -100), dtype.emax, 9)
    boundaries = np.outer(np.exp2(exponents), _boundary_mantissas(element)).ravel()
    if epsilon := float(recipe.options.get("amax_epsilon", 0)):
        boundaries = np.append(boundaries, epsilon)
    runs = runs_below(with_neighbours(boundaries, dtype), recipe)
    yield from scaled_apart(both_signs(runs), recipe, most=60)


def amax_position(recipe: Recipe, dtype: FloatFormat) -> Iterator[Array]:
    width, height = run_width(recipe), block_height(recipe)
    # A 128x128 tile has too many positions: each of its rows and each of its columns gets a turn.
    count = width * (height if height < 128 else 1)
    runs = noise((count, width), dtype).values.clip(-4, 4)
    runs[:, 0] = np.resize([-40, 21, -88, 52, 30], count)
    runs = rotated(runs)
    yield from scaled_apart(runs if height == 128 else both_signs(runs), recipe, most=2 * width)
    if recipe.block is None or recipe.two_level:
        matrix = noise((32, COLUMNS), dtype).values.clip(-4, 4)
        for turn, position in enumerate(np.linspace(0, matrix.size - 1, 18).astype(int)):
            edited = matrix.copy()
            edited.flat[position] = 50 * (-1) ** turn
            yield edited


def scale_arithmetic(recipe: Recipe, dtype: FloatFormat) -> Iterator[Array]:
    random = np.random.RandomState(0)
    mantissas = random.uniform(1, 2, 48) if dtype is FLOAT32 else 1 + np.arange(128) / 128
    amaxes = mantissas * np.exp2(random.randint(-4, 9, len(mantissas)))
    if not recipe.two_level:
        yield from scaled_apart(runs_near_ties(amaxes, recipe, dtype), recipe, most=128)
        return
    count = 127 // block_height(recipe) ** 0.75
    for top in amaxes:
        boundaries = random.choice(_nvfp4_boundaries(top), int(count))
        blocks = nudged(boundaries, dtype, random.choice([-1, 0, 0, 1], len(boundaries)))
        yield from scaled_apart(runs_near_ties(np.append(top, blocks), recipe, dtype), recipe)


def exponent_range(recipe: Recipe, dtype: FloatFormat) -> Iterator[Array]:
    whole_tensors = recipe.two_level or recipe.block is None
    lowest = max(dtype.smallest, BFLOAT16.smallest) if whole_tensors else dtype.smallest
    powers = np.exp2(np.arange(np.log2(lowest), dtype.emax + 1))
    mantissas = [1, 1.3, 1.9]
    if recipe.family == "mx":
        mantissas += with_neighbours(_boundary_mantissas(recipe.element), BFLOAT16).tolist()
    amaxes = np.append(np.outer(powers, mantissas), dtype.max)
    if not recipe.two_level:
        yield from scaled_apart(runs_below(amaxes, recipe), recipe, most=64)
        return
    # The blocks of each tensor go down through E4M3's subnormal scales to the scale 0.
    for top in [*amaxes[:-6:16], *amaxes[-6:]]:
        blocks = np.maximum(top * np.exp2(np.linspace(0, -22, 32)), lowest)
        yield from scaled_apart(runs_below(blocks, recipe), recipe)


def zero_block(recipe: Recipe, dtype: FloatFormat) -> Iterator[Array]:
    runs = noise((6, run_width(recipe)), dtype).values
    runs[0], runs[2, 1:], runs[3], runs[5] = 0.0, 0.0, -0.0, 0.0
    yield from scaled_apart(runs, recipe) if recipe.block else [runs]


def zero_tensor(recipe: Recipe, dtype: FloatFormat) -> Iterator[Array]:
    for zero in (0.0, -0.0):
        yield np.full((block_height(recipe), COLUMNS), zero)


def nan(recipe: Recipe, dtype: FloatFormat) -> Iterator[Array]:
    yield from _by_position(_NANS, recipe, dtype)
    runs = noise((4, run_width(recipe)), dtype).values
    runs[0], runs[2, :2], runs[3, 1:] = np.nan, (np.nan, np.inf), 0.0
    runs[3, 0] = np.nan
    yield from scaled_apart(runs, recipe)


def infinity(recipe: Recipe, dtype: FloatFormat) -> Iterator[Array]:
    yield from _by_position(np.array([np.inf, -np.inf], np.float32), recipe, dtype)


def _by_position(specials: Array, recipe: Recipe, dtype: FloatFormat) -> Iterator[Array]:
    """A special value at each position of a block, between clean blocks; then alone in a tensor."""
    width = run_width(recipe)
    runs = noise((2 * width, width), dtype).values
    runs[2 * np.arange(width), np.arange(width)] = np.resize(specials, width)
    yield from scaled_apart(runs if recipe.block else runs[::2], recipe, most=24)
    for special in specials:
        for position in (0, -1):
            matrix = noise((2 * block_height(recipe), COLUMNS), dtype).values
            matrix.flat[position] = special
            yield matrix


def _boundary_mantissas(element: FloatFormat) -> list[float]:
    """Where a power-of-two scale steps: under FLOOR and CEIL, under RCEIL, and under EVEN."""
    return [1, element.max / 2**element.emax, 2 - 2.0 ** -(element.mantissa_bits + 1)]


def _nvfp4_boundaries(tensor_amax: float) -> Array:
    """The block amaxes whose scale lies halfway between two E4M3 values."""
    return midpoints(E4M3).astype(np.float64) * E2M1.max * tensor_amax / NVFP4_RANGE


BY_NAME: dict[str, Matrices] = {
    matrices.__name__: matrices
    for matrices in (
        cast,
        ties,
        saturation,
        signed_zero,
        subnormals,
        packing,
        scale_boundaries,
        amax_position,
        scale_arithmetic,
        exponent_range,
        zero_block,
        zero_tensor,
        nan,
        infinity,
    )
}
