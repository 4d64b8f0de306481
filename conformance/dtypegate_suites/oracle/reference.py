"""Quantize and dequantize a matrix by any recipe."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from dtypegate_suites.oracle.elements import Array, decode
from dtypegate_suites.oracle.formats import FLOAT32, FloatFormat
from dtypegate_suites.oracle.recipe import FLOAT32_MAX, Recipe, Scaling
from dtypegate_suites.oracle.storage import ScaleUse, Third
from dtypegate_suites.oracle.tiling import Tiling


@dataclass(frozen=True)
class Quantized:
    """A quantized matrix: one code an element, and scales unswizzled."""

    tiling: Tiling
    codes: Array
    scales: Array
    #: What the format's `third` says: a scalar, or one zero point for each stored scale.
    third: Any = None

    def tensor_factor(self, dtype: type[np.floating] = np.float32) -> Any:
        """What the block scales are multiplied by."""
        format = self.tiling.format
        if not format.two_level:
            return dtype(1)
        if format.third is Third.MULTIPLIES:
            return dtype(self.third)
        if format.third is Third.DIVIDES:
            return 1 / dtype(self.third)
        if self.third == 0:
            return dtype(1)
        return 1 / np.minimum(format.full_range / dtype(self.third), FLOAT32_MAX)

    def steps(self, dtype: type[np.floating] = np.float32) -> Array:
        """For each stored scale, what a code of 1 is worth."""
        format = self.tiling.format
        with np.errstate(all="ignore"):
            scales = format.scale.decode(self.scales).astype(dtype)
            if format.scale_use is ScaleUse.DIVIDES:
                scales = 1 / scales
            elif format.scale_use is ScaleUse.AMAX:
                scales = scales / dtype(format.element.max)
            return np.asarray(scales * self.tensor_factor(dtype))

    def dequantize(self, dtype: type[np.floating] = np.float32) -> Array:
        """`(code - zero point) * (scale * tensor factor) + offset`."""
        format, spread = self.tiling.format, self.tiling.per_element
        values = decode(self.codes, format.element)
        with np.errstate(all="ignore"):
            if format.third is Third.ZERO_POINTS:
                values = values - spread(self.third.astype(dtype))
            values = values * spread(self.steps(dtype))
            return values + spread(self.third) if format.third is Third.OFFSETS else values


@dataclass(frozen=True, kw_only=True)
class Expected(Quantized):
    """The right answer, and the values on the way to it."""

    tensor_amax: np.float32
    block_amax: Array
    #: Expanded to one entry per element.
    scaling: Scaling
    #: The values as they are about to be rounded, before any zero point is added.
    scaled: Array
    #: For each stored scale, whether the recipe prescribes the bytes of its block.
    defined: Array


def quantize(
    values: Array,
    recipe: Recipe,
    dtype: FloatFormat = FLOAT32,
    *,
    measured: Array | bool = True,
    tensor_amax: np.float32 | None = None,
) -> Expected:
    """Quantize a float32 matrix that was widened from `dtype`.

    Under a float scale, NaN gets the element's NaN code and is left out of the amax. In any other
    format a block with NaN or infinity gets a NaN scale, under which codes mean nothing, and the
    tensor's amax counts finite elements only. Elements where `measured` is false are left out of
    every amax.
    """
    tiling, scale = Tiling(recipe.format, (values.shape[0], values.shape[1])), recipe.format.scale
    marks_scale = scale.is_byte or recipe.element.nan_code is None
    counted = np.isfinite(values) if marks_scale else ~np.isnan(values)
    seen = np.where(counted & measured, values, np.float32(0))
    block_amax = tiling.per_scale(tiling.block_max(np.abs(seen)))
    amax = np.float32(block_amax.max(initial=0)) if tensor_amax is None else tensor_amax
    scaling = recipe.scaling(block_amax, amax, dtype, lambda: block_ends(seen, tiling))
    scales = scaling.stored
    if marks_scale and not counted.all():
        scales = np.where(tiling.per_scale(tiling.block_max(~counted)), scale.nan, scales)
    spread = scaling.spread(tiling.per_element)
    scaled = recipe.scaled(values, spread, dtype)
    return Expected(
        tiling,
        recipe.codes(scaled, spread, dtype),
        scales,
        np.asarray(scaling.third)[()] if recipe.format.third else None,
        tensor_amax=amax,
        block_amax=block_amax,
        scaling=spread,
        scaled=scaled,
        defined=np.broadcast_to(scaling.defined, scales.shape),
    )


def block_ends(values: Array, tiling: Tiling) -> tuple[Array, Array]:
    """For each stored scale, the least and the greatest value under it."""
    low = tiling.blocks(values, np.inf).min(axis=(1, 3))
    high = tiling.blocks(values, -np.inf).max(axis=(1, 3))
    return tiling.per_scale(low), tiling.per_scale(high)
