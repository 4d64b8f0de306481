"""Arranging values into matrices so that a recipe gives them a chosen scale.

A run is one row of a block, such as 16, 32 or 128 values.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from dtypegate_suites.oracle.elements import Array, midpoints, round_to, spacing
from dtypegate_suites.oracle.formats import FloatFormat
from dtypegate_suites.oracle.layouts import ceil_div, round_up
from dtypegate_suites.oracle.recipe import Recipe
from dtypegate_suites.oracle.storage import TENSOR, Block

Matrices = Callable[[Recipe, FloatFormat], Iterable[Array]]

# A power of two and a multiple of most blocks, so that nearly any kernel takes it.
COLUMNS = 256
_SHORTEST_RUN = 8


def run_width(recipe: Recipe) -> int:
    """The length of a run. Very narrow blocks are grouped, several to a run."""
    width = recipe.format.block.columns or 128
    return round_up(_SHORTEST_RUN, width)


def block_height(recipe: Recipe) -> int:
    return recipe.format.block.rows or 1


def columns(recipe: Recipe) -> int:
    """The width of an ordinary matrix, in whole runs."""
    return max(COLUMNS // run_width(recipe), 1) * run_width(recipe)


def is_large_tile(recipe: Recipe) -> bool:
    """Whether a block is too large to give each run its own."""
    return block_height(recipe) > 1 and block_height(recipe) * run_width(recipe) > 256


def oriented(matrices: Matrices, recipe: Recipe, dtype: FloatFormat) -> Iterator[Array]:
    """The matrices, transposed if the recipe's blocks run down the columns."""
    block = recipe.format.block
    if block.columns != 1 or block.rows == 1:
        yield from matrices(recipe, dtype)
        return
    turned = replace(recipe, format=replace(recipe.format, block=Block(1, block.rows)))
    yield from (np.ascontiguousarray(matrix.T) for matrix in matrices(turned, dtype))


def unscaled(values: Array, recipe: Recipe) -> Array:
    """A matrix in which each of the values is cast to a code under a scale of 1."""
    limit = recipe.unit_amax or recipe.element.max
    ends = [min(recipe.element.values), limit] if recipe.format.has_zero_points else [limit]
    values = values[(values <= limit) & (values >= (ends[0] if len(ends) == 2 else -limit))]
    room = run_width(recipe) - len(ends)
    runs = np.resize(values, (ceil_div(values.size, room), room))
    matrix = side_by_side(np.hstack([runs, np.tile(ends, (len(runs), 1))]), recipe)
    if recipe.format.two_level:
        anchor = np.full((block_height(recipe), columns(recipe)), recipe.format.full_range)
        return np.vstack([matrix, anchor])
    return matrix


def tie_matrix(recipe: Recipe, dtype: FloatFormat) -> Array:
    """Every tie of the element cast, and the inputs next to it."""
    return unscaled(both_signs(with_neighbours(midpoints(recipe.element), dtype)), recipe)


def side_by_side(runs: Array, recipe: Recipe) -> Array:
    """One matrix of all the runs, repeated to fill whole blocks."""
    width = columns(recipe)
    return np.resize(runs, (round_up(ceil_div(runs.size, width), block_height(recipe)), width))


def scaled_apart(runs: Array, recipe: Recipe, most: int = 48) -> Iterator[Array]:
    """Matrices in which each run has a scale of its own.

    If each run needs its own call or a large tile, only `most` evenly spaced runs are used.
    """
    height, width = block_height(recipe), run_width(recipe)
    if (recipe.format.block == TENSOR or is_large_tile(recipe)) and len(runs) > most:
        runs = runs[np.linspace(0, len(runs) - 1, most).round().astype(int)]
    if recipe.format.block == TENSOR:
        yield from runs[:, None, :]
        return
    across = columns(recipe) // width if recipe.format.block.columns else 1
    runs = np.resize(runs, (round_up(len(runs), across), width))
    index = np.arange(len(runs))
    tiles = np.zeros((len(runs), height, width), runs.dtype)
    tiles[index, (index * 37 + index // width) % height] = runs
    yield tiles.reshape(-1, across, height, width).swapaxes(1, 2).reshape(-1, across * width)


def runs_below(amaxes: ArrayLike, recipe: Recipe, lowest: float = 0.05) -> Array:
    """A run for each amax, falling from it to the fraction `lowest`, in alternating signs."""
    width = run_width(recipe)
    shape = np.linspace(1, lowest, width) * np.resize([1, -1], width)
    return rotated(np.outer(np.asarray(amaxes), shape))


def runs_near_ties(amaxes: Array, recipe: Recipe, dtype: FloatFormat) -> Array:
    """A run for each amax whose elements, once scaled, lie on or next to rounding ties.

    There the last bit of the scaling arithmetic decides the code.
    """
    amaxes = round_to(amaxes, dtype)[:, None]
    _, factor, divides, *_ = recipe.scaling(amaxes, amaxes.max(), dtype)
    random = np.random.RandomState(int(amaxes.view(np.uint32).max()))
    size = len(amaxes), run_width(recipe)
    ties = random.choice(midpoints(recipe.element), size).astype(np.float64)
    with np.errstate(all="ignore"):
        runs = np.abs(np.nan_to_num(ties * factor if divides else ties / factor))
    runs = nudged(runs, dtype, random.choice([-1, 0, 0, 1], size))
    runs = np.minimum(runs, amaxes)
    runs[:, :1] = amaxes
    return rotated(runs * random.choice([-1, 1], size))


def rotated(runs: Array) -> Array:
    """Move the first element of run i to position i."""
    row, column = np.indices(runs.shape)
    return np.asarray(runs[row, (column - row) % runs.shape[1]])


def nudged(values: ArrayLike, dtype: FloatFormat, steps: ArrayLike) -> Array:
    """The numbers of `dtype` that lie `steps` places from the positive values."""
    start = round_to(values, dtype).astype(np.float64)
    # Below a power of two the numbers lie twice as close.
    side = np.where(np.less(steps, 0), np.nextafter(start, 0), start)
    return round_to(start + spacing(side, dtype) * np.asarray(steps), dtype)


def with_neighbours(values: ArrayLike, dtype: FloatFormat) -> Array:
    return nudged(np.reshape(values, (-1, 1)), dtype, [-1, 0, 1]).ravel()


def both_signs(values: Array) -> Array:
    return np.concatenate([values, -values])
