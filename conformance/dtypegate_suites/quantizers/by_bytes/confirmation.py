"""Confirming a suspected mistake: it must predict the actual bytes of every block it affects."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from dtypegate_suites.oracle.elements import Array, decode
from dtypegate_suites.oracle.formats import FLOAT16, FloatFormat
from dtypegate_suites.oracle.recipe import Recipe
from dtypegate_suites.oracle.reference import Quantized
from dtypegate_suites.quantizers import blocks
from dtypegate_suites.quantizers.by_bytes.compare import ByteComparison, Mismatch
from dtypegate_suites.quantizers.by_bytes.mistakes import Mistake, mistakes
from dtypegate_suites.quantizers.by_bytes.pinned import Pinned
from dtypegate_suites.quantizers.cases import exact_case, noise
from dtypegate_suites.quantizers.errors import Malformed, Raised


def explained(mistake: Mistake, c: ByteComparison) -> Array | None:
    """A mask of the blocks that the mistake changes, or None if it mispredicts any of them."""
    with np.errstate(all="ignore"):
        predicted = mistake.predict(c)
        changed = _unlike(c, predicted, c.expected) & c.expected.defined & ~c.unusual
        if c.recipe.format.two_level and c.unusual.any():
            changed[:] = False
        if changed.any() and (changed & _unlike(c, predicted, c.actual)).any():
            return None
    return c.tiling.per_element(changed)


def _unlike(c: ByteComparison, one: Quantized, other: Quantized) -> Array:
    """For each stored scale, whether anything in its block differs. All NaN codes are alike."""
    unlike = one.codes != other.codes
    if unlike.any():
        element = c.recipe.element
        unlike &= ~(np.isnan(decode(one.codes, element)) & np.isnan(decode(other.codes, element)))
    differs = c.per_scale(unlike) | (one.scales != other.scales)
    return np.asarray(differs | (one.third != other.third) if c.recipe.format.third else differs)


class MistakeFilter:
    """Tests each known mistake on a few inputs of each dtype, to rule most of them out."""

    def __init__(self, pinned: Pinned, recipe: Recipe) -> None:
        self.pinned, self.recipe = pinned, recipe
        self._unrefuted: dict[FloatFormat, list[Mistake]] = {}

    @cached_property
    def comparisons(self) -> list[ByteComparison]:
        found = []
        for dtype in self.pinned.quantizer.all_dtypes:
            for matrix in blocks.oriented(_matrices, self.recipe, dtype):
                with contextlib.suppress(Raised, Malformed):
                    case = exact_case(matrix, dtype).repeated_to(self.pinned.unit)
                    found.append(self.pinned.compare(case, self.recipe))
        return [each for each in found if Mismatch.SIZE not in each.faults]

    def unrefuted(self, dtype: FloatFormat) -> list[Mistake]:
        """The mistakes that no input rules out.

        Other dtypes count only if they have a fault too.
        """
        if dtype not in self._unrefuted:
            faulty = {dtype, *(c.case.dtype for c in self.comparisons if c.failures)}
            relevant = [c for c in self.comparisons if c.case.dtype in faulty]
            self._unrefuted[dtype] = [
                mistake
                for mistake in mistakes(self.recipe)
                if all(explained(mistake, c) is not None for c in relevant)
            ]
        return self._unrefuted[dtype]


def _matrices(recipe: Recipe, dtype: FloatFormat) -> Iterator[Array]:
    """Typical, large and tiny data; rows of falling magnitude; outliers at the ends; and ties."""
    width = blocks.run_width(recipe)
    everyday = noise(
        (max(16, blocks.block_height(recipe)), blocks.columns(recipe)), dtype, 1
    ).values
    everyday = everyday.clip(-30, 30)
    yield everyday
    yield everyday * np.float32(2.0**10 if dtype is FLOAT16 else 2.0**40)
    yield everyday * np.float32(2.0 ** (dtype.emin - 2))
    drops = np.resize(np.arange(0, 20, 1.25).round(), (len(everyday), 1))
    yield everyday * np.exp2(-drops)
    runs = noise((12, width), dtype, 2).values.clip(-30, 30)
    runs[:6, -1], runs[6:, 0] = 90, -90
    yield from blocks.scaled_apart(runs, recipe)
    yield blocks.tie_matrix(recipe, dtype)
