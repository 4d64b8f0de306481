"""Checks of bytes, each with matrices that test one part of a recipe's arithmetic.

Each generator avoids what the others test where it can, so that one fault fails few checks. The
caller rounds finite values to the input dtype.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from dtypegate.authoring import Check
from dtypegate_suites.oracle.formats import (
    BFLOAT16,
    E4M3,
    FLOAT16,
    FLOAT32,
    ElementFormat,
    FloatFormat,
)
from dtypegate_suites.quantizers.lazy import blocks, cases, elements, np
from dtypegate_suites.suites.numerics.records import on_matrices

if TYPE_CHECKING:
    from dtypegate_suites.oracle.elements import Array
    from dtypegate_suites.oracle.recipe import Recipe
    from dtypegate_suites.quantizers.blocks import Matrices

# The usual NaN, x86's negative one, and CUDA's with every bit set.
_NANS = (0x7FC00000, 0xFFC00000, 0x7FFFFFFF)


def _on_matrices(name: str, **fields: str) -> Callable[[Matrices], Check]:
    """Generators lay blocks along rows. This transposes for recipes with blocks down columns."""

    def record(matrices: Matrices) -> Check:
        @functools.wraps(matrices)
        def oriented(recipe: Recipe, dtype: FloatFormat) -> Iterator[Array]:
            return blocks.oriented(matrices, recipe, dtype)

        return on_matrices(name, **fields)(oriented)

    return record


@_on_matrices(
    "cast",
    why="A hand-written cast is usually wrong on a few values that random data never contains.",
    remedy="Clamp to the format's largest value, round to nearest even, then copy the sign.",
)
def cast(recipe: Recipe, dtype: FloatFormat) -> Iterator[Array]:
    """Every bfloat16 value gets the nearest code."""
    magnitudes = np.array((FLOAT16 if dtype is FLOAT16 else BFLOAT16).magnitudes)
    yield blocks.unscaled(blocks.both_signs(magnitudes), recipe)
    # Larger values cannot have the scale 1, so they are cast under other scales.
    yield blocks.side_by_side(
        blocks.both_signs(magnitudes[magnitudes > 2.0**recipe.element.emax]), recipe
    )


@_on_matrices(
    "ties",
    why="Ties are common in bfloat16 data, and rounding them one way biases every sum.",
    remedy="Round once, from float32, to nearest even.",
)
def ties(recipe: Recipe, dtype: FloatFormat) -> Iterator[Array]:
    """A value halfway between two codes gets the even one, and its neighbours the nearer one."""
    matrix = blocks.tie_matrix(recipe, dtype)
    yield matrix
    yield matrix / 8


@_on_matrices(
    "saturation",
    why="A plain cast overflows to NaN or infinity on some formats, devices and torch versions.",
    remedy="Clamp before the cast.",
)
def saturation(recipe: Recipe, dtype: FloatFormat) -> Iterator[Array]:
    """A scaled value past the format's largest gets the largest code."""
    # A block clips when its E4M3 scale rounds down, most when that is subnormal or at its limit.
    exponents = (-8, -7, 2, 11, 13) if recipe.format.scale.format else (recipe.element.emax,)
    mantissas = [*np.linspace(1, 2, 32, endpoint=False), float(blocks.nudged(2, dtype, -1))]
    amaxes = np.outer(np.exp2(exponents), mantissas).ravel()
    yield from blocks.scaled_apart(blocks.runs_below(amaxes, recipe, lowest=0.8), recipe, most=16)


@_on_matrices(
    "signed_zero",
    why="Hardware casts keep the sign of zero, so a kernel that drops it gives different bytes.",
    remedy="Take the sign from the sign bit, not from `x < 0`.",
)
def signed_zero(recipe: Recipe, dtype: FloatFormat) -> Iterator[Array]:
    """Negative zero, and a negative value that rounds to zero, keep their sign."""
    yield blocks.unscaled(
        blocks.both_signs(recipe.element.smallest * np.array([0, 1 / 64, 1 / 4, 1])), recipe
    )


@_on_matrices(
    "subnormals",
    why="Flushing subnormals loses the small values of a block, and all values of a tiny block.",
    remedy="Turn flush-to-zero off. In a software cast, handle an exponent field of 0 separately.",
)
def subnormals(recipe: Recipe, dtype: FloatFormat) -> Iterator[Array]:
    """Subnormal inputs and subnormal codes are kept."""
    element = recipe.element
    codes = np.arange(1, 4 * 2**element.precision + 4) * element.smallest / 4
    yield blocks.unscaled(blocks.both_signs(codes), recipe)
    amaxes = 2.0**dtype.emin * np.array([1 / 32, 0.3, 0.99, 1, 2.6, 8])
    yield from blocks.scaled_apart(blocks.runs_below(amaxes, recipe), recipe)


@_on_matrices(
    "packing",
    why="Your own dequantize may undo a wrong order, but the GPU's matrix unit will not.",
    remedy="Pack FP4 as `even | odd << 4`.",
)
def packing(recipe: Recipe, dtype: FloatFormat) -> Iterator[Array]:
    """Codes are row-major, with the even FP4 element in the low nibble and FP6 in the low bits."""
    exact = blocks.both_signs(np.array(recipe.element.magnitudes[1:]))
    yield blocks.unscaled(np.random.RandomState(0).permutation(np.tile(exact, 8)), recipe)


@_on_matrices(
    "scale_boundaries",
    why="A scale that is one step off clips the block's largest value, or costs every value a bit.",
    remedy="Read the exponent from the float's bits; `log2` rounds.",
)
def scale_boundaries(recipe: Recipe, dtype: FloatFormat) -> Iterator[Array]:
    """An amax on or next to a scale boundary, of either sign, gets the recipe's scale."""
    if recipe.format.scale.format:
        for top in (float(recipe.format.full_range), 63.0, 1.0):
            amaxes = [top, *blocks.with_neighbours(_e4m3_boundaries(recipe, top), dtype)]
            yield from blocks.scaled_apart(
                blocks.both_signs(blocks.runs_below(amaxes, recipe)), recipe
            )
        return
    element = recipe.element
    exponents = [element.emax, -9, 14]
    if recipe.format.block.rows == 1:
        exponents += range(max(dtype.emin, -100), dtype.emax, 9)
    boundaries = np.outer(np.exp2(exponents), _boundary_mantissas(element)).ravel()
    boundaries = np.append(boundaries, recipe.breakpoints)
    runs = blocks.runs_below(blocks.with_neighbours(boundaries, dtype), recipe)
    yield from blocks.scaled_apart(blocks.both_signs(runs), recipe, most=60)


@_on_matrices(
    "amax_position",
    why="An amax reduction that misses some positions clips the outliers there.",
    remedy="Reduce `abs(x)` over the whole block.",
)
def amax_position(recipe: Recipe, dtype: FloatFormat) -> Iterator[Array]:
    """The largest magnitude sets the scale wherever it lies, and whatever its sign."""
    width, height = blocks.run_width(recipe), blocks.block_height(recipe)
    # A 128x128 tile has too many positions: each of its rows and each of its columns gets a turn.
    count = width * (1 if blocks.is_large_tile(recipe) else height)
    runs = cases.noise((count, width), dtype).values.clip(-4, 4)
    runs[:, 0] = np.resize([-40, 21, -88, 52, 30], count)
    runs = blocks.rotated(runs)
    yield from blocks.scaled_apart(
        runs if blocks.is_large_tile(recipe) else blocks.both_signs(runs), recipe, most=2 * width
    )
    if _is_per_tensor(recipe) or recipe.format.two_level:
        matrix = cases.noise((32, blocks.columns(recipe)), dtype).values.clip(-4, 4)
        for turn, position in enumerate(np.linspace(0, matrix.size - 1, 18).astype(int)):
            edited = matrix.copy()
            edited.flat[position] = 50 * (-1) ** turn
            yield edited


@_on_matrices(
    "scale_arithmetic",
    why="Multiplying by a reciprocal differs from dividing for about a quarter of all amaxes.",
    remedy="Use a correctly rounded division of two tensors, or allow the difference with "
    "`tolerance`.",
)
def scale_arithmetic(recipe: Recipe, dtype: FloatFormat) -> Iterator[Array]:
    """Scales and scaled values come from the recipe's float32 operations, in its order."""
    random = np.random.RandomState(0)
    mantissas = random.uniform(1, 2, 48) if dtype is FLOAT32 else 1 + np.arange(128) / 128
    amaxes = mantissas * np.exp2(random.randint(-4, 9, len(mantissas)))
    if not recipe.format.two_level:
        yield from blocks.scaled_apart(
            blocks.runs_near_ties(amaxes, recipe, dtype), recipe, most=128
        )
        return
    count = max(127 // blocks.block_height(recipe) ** 0.75, 1)
    for top in amaxes:
        boundaries = random.choice(_e4m3_boundaries(recipe, top), int(count))
        near = blocks.nudged(boundaries, dtype, random.choice([-1, 0, 0, 1], len(boundaries)))
        yield from blocks.scaled_apart(
            blocks.runs_near_ties(np.append(top, near), recipe, dtype), recipe
        )


@_on_matrices(
    "exponent_range",
    why="For tiny and huge blocks, scales leave float32's normal range: 2^-127 is a subnormal.",
    remedy="Multiply by 2^(127 - byte), which is always exact, and cap a scale that overflows.",
)
def exponent_range(recipe: Recipe, dtype: FloatFormat) -> Iterator[Array]:
    """Blocks of every magnitude are right, from the smallest subnormal to the largest float."""
    whole_tensors = recipe.format.two_level or _is_per_tensor(recipe)
    lowest = max(dtype.smallest, BFLOAT16.smallest) if whole_tensors else dtype.smallest
    powers = np.exp2(np.arange(np.log2(lowest), dtype.emax + 1))
    mantissas = [1, 1.3, 1.9]
    if recipe.format.scale.is_power_of_two:
        mantissas += blocks.with_neighbours(_boundary_mantissas(recipe.element), BFLOAT16).tolist()
    amaxes = np.append(np.outer(powers, mantissas), dtype.max)
    if not recipe.format.two_level:
        yield from blocks.scaled_apart(blocks.runs_below(amaxes, recipe), recipe, most=64)
        return
    # The blocks of each tensor go down through E4M3's subnormal scales to the scale 0.
    for top in [*amaxes[:-6:16], *amaxes[-6:]]:
        falling = np.maximum(top * np.exp2(np.linspace(0, -22, 32)), lowest)
        yield from blocks.scaled_apart(blocks.runs_below(falling, recipe), recipe)


@_on_matrices(
    "zero_block",
    why="Padding and masked activations are zeros, and 0 / 0 turns them into NaN.",
    remedy="Handle an amax of 0 separately.",
)
def zero_block(recipe: Recipe, dtype: FloatFormat) -> Iterator[Array]:
    """A block of zeros gets the recipe's scale and zero codes."""
    runs = cases.noise((6, blocks.run_width(recipe)), dtype).values
    runs[0], runs[2, 1:], runs[3], runs[5] = 0.0, 0.0, -0.0, 0.0
    yield from [runs] if _is_per_tensor(recipe) else blocks.scaled_apart(runs, recipe)


@_on_matrices(
    "zero_tensor",
    why="Zero-initialised weights and unused gradients are common; NaN from them ends a run.",
    remedy="Handle a tensor amax of 0 separately.",
)
def zero_tensor(recipe: Recipe, dtype: FloatFormat) -> Iterator[Array]:
    """A tensor of zeros gives zeros."""
    for zero in (0.0, -0.0):
        yield np.full((blocks.block_height(recipe), blocks.columns(recipe)), zero)


@_on_matrices(
    "nan",
    why="A lost NaN hides a diverged run, and defeats loss scaling.",
    remedy="Keep the NaN code, or give the block a NaN scale.",
)
def nan(recipe: Recipe, dtype: FloatFormat) -> Iterator[Array]:
    """NaN at any position never decodes to a finite value, and affects no other block."""
    yield from _by_position(np.array(_NANS, np.uint32).view(np.float32), recipe, dtype)
    runs = cases.noise((4, blocks.run_width(recipe)), dtype).values
    runs[0], runs[2, :2], runs[3, 1:] = np.nan, (np.nan, np.inf), 0.0
    runs[3, 0] = np.nan
    yield from blocks.scaled_apart(runs, recipe)


@_on_matrices(
    "infinity",
    why="One overflow must not corrupt the finite blocks around it.",
    remedy="Keep a block's non-finite amax from reaching its neighbours.",
)
def infinity(recipe: Recipe, dtype: FloatFormat) -> Iterator[Array]:
    """Infinity at any position affects no other block."""
    yield from _by_position(np.array([np.inf, -np.inf], np.float32), recipe, dtype)


def _by_position(specials: Array, recipe: Recipe, dtype: FloatFormat) -> Iterator[Array]:
    """A special value at each position of a block, between clean blocks; then alone in a tensor."""
    width = blocks.run_width(recipe)
    runs = cases.noise((2 * width, width), dtype).values
    runs[2 * np.arange(width), np.arange(width)] = np.resize(specials, width)
    yield from blocks.scaled_apart(runs[::2] if _is_per_tensor(recipe) else runs, recipe, most=24)
    for special in specials:
        for position in (0, -1):
            matrix = cases.noise(
                (2 * blocks.block_height(recipe), blocks.columns(recipe)), dtype
            ).values
            matrix.flat[position] = special
            yield matrix


def _boundary_mantissas(element: ElementFormat) -> list[float]:
    """The mantissas at which a power-of-two scale changes: for floor and ceil, rceil, and even."""
    return [1, element.max / 2**element.emax, 2 - 2.0 ** -(element.precision + 1)]


def _e4m3_boundaries(recipe: Recipe, tensor_amax: float) -> Array:
    """The block amaxes whose scale lies halfway between two E4M3 values."""
    return (
        elements.midpoints(E4M3).astype(np.float64)
        * recipe.element.max
        * tensor_amax
        / recipe.format.full_range
    )


def _is_per_tensor(recipe: Recipe) -> bool:
    return not any(recipe.format.block[:2])


CHECKS = (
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
