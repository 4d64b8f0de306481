"""A quantizer's outputs for several inputs, flattened so that a recipe is scored in one pass."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dtypegate_suites.oracle.elements import Array
from dtypegate_suites.oracle.formats import FloatFormat
from dtypegate_suites.oracle.recipe import Recipe, Scaling
from dtypegate_suites.oracle.reference import Quantized, block_ends

_MOST_ELEMENTS = 5000


class Misses(NamedTuple):
    """How far a recipe is from a sample. The fields are in order of importance."""

    #: Each wrong scale counts 1, and more the further off it is.
    scales: float
    codes: float
    #: The number of blocks whose bytes the recipe leaves undefined.
    undefined: int

    @property
    def are_none(self) -> bool:
        return not self.scales and not self.codes


@dataclass(frozen=True)
class Sample:
    """Finite inputs of one dtype."""

    dtype: FloatFormat
    # One entry a block.
    amax: Array
    tensor_amax: Array
    low: Array
    high: Array
    scales: Array
    third: Array
    # One entry an element.
    block: Array
    values: Array
    codes: Array
    #: A cache of codes, which are slow to compute and which most options do not change.
    _known: dict[Hashable, Array] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, dtype: FloatFormat, results: Iterable[tuple[Array, Quantized]]) -> Sample:
        parts, count = [], 0
        for values, actual in results:
            parts.append(cls._of_one(dtype, values, actual, count))
            count += actual.scales.size
        names = [each.name for each in fields(cls) if each.init][1:]
        joined = [np.concatenate([getattr(part, name) for part in parts]) for name in names]
        # Prefer zeros and values that round to zero: they are rare, and reveal conventions.
        values, block = joined[-2], joined[-3]
        is_kept = np.abs(values) <= joined[0][block] * np.float32(2.0**-12)
        is_kept &= np.cumsum(is_kept) % (np.count_nonzero(is_kept) // 700 | 1) == 0
        is_kept[:: len(values) // _MOST_ELEMENTS | 1] = True
        return cls(dtype, *joined[:-3], *(each[is_kept] for each in joined[-3:]))

    @classmethod
    def _of_one(cls, dtype: FloatFormat, values: Array, actual: Quantized, first: int) -> Sample:
        tiling, shape = actual.tiling, actual.scales.shape
        low, high = (end.ravel() for end in block_ends(values, tiling))
        amax = np.maximum(np.abs(low), np.abs(high))
        third = np.broadcast_to(np.float32(0 if actual.third is None else actual.third), shape)
        block = tiling.per_element(np.arange(first, first + amax.size).reshape(shape))
        # A large tile is mostly empty.
        signs = values.view(np.int32) != 0
        kept = np.outer(signs.any(axis=1), signs.any(axis=0)) if values.size > 2**15 else ...
        return cls(
            dtype,
            amax,
            np.full_like(amax, amax.max()),
            low,
            high,
            actual.scales.ravel(),
            third.ravel(),
            *(each[kept].ravel() for each in (block, values, actual.codes)),
        )

    def scaling(self, recipe: Recipe) -> Scaling:
        return recipe.scaling(
            self.amax, self.tensor_amax, self.dtype, lambda: (self.low, self.high)
        )

    def scale_misses(self, recipe: Recipe, scaling: Scaling) -> Array:
        """For each block, 0 if its scale is right, or else a score that grows with the error."""
        decode = recipe.format.scale.decode
        misses = _graded(decode(scaling.stored), decode(self.scales))
        return misses + _graded(scaling.third, self.third) / 2 if recipe.format.third else misses

    def codes_by(self, recipe: Recipe, scaling: Scaling) -> Array:
        arrays = (scaling.factor, scaling.origin, scaling.shift)
        key = (
            *(None if each is None else each.tobytes() for each in arrays),
            *(scaling.divides, scaling.shifts_first, recipe.rounding, recipe.quotient_dtype),
        )
        if key not in self._known:
            spread = scaling.spread(lambda each: np.broadcast_to(each, self.amax.shape)[self.block])
            scaled = recipe.scaled(self.values, spread, self.dtype)
            self._known[key] = recipe.codes(scaled, spread, self.dtype)
        return self._known[key]

    @cached_property
    def everyday(self) -> Array:
        """The blocks on which no correct rule overflows or divides by zero."""
        return np.asarray((self.amax > 0.1) & (self.tensor_amax < 1000) & (self.low < self.high))

    def per_block(self, marked: Array) -> Array:
        """Whether each block has a marked element."""
        return np.bincount(self.block[marked], minlength=self.amax.size) > 0


def _graded(wanted: Array, got: Array) -> Array:
    with np.errstate(all="ignore"):
        off = np.abs(wanted - got) / np.maximum(np.abs(wanted), np.abs(got))
        grades = 1 + np.log2(1 + np.fmin(off, 1) * 2.0**23) / 8
    return np.where((wanted == got) | (np.isnan(wanted) & np.isnan(got)), 0, grades)
