"""Quantize and dequantize a matrix by any recipe."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dtypegate_suites.oracle.elements import Array, decode
from dtypegate_suites.oracle.formats import FLOAT32, FloatFormat
from dtypegate_suites.oracle.recipe import FLOAT32_MAX, ONE, Recipe
from dtypegate_suites.oracle.tiling import Tiling


@dataclass(frozen=True)
class Quantized:
    """A quantized matrix: one code an element, and scales unswizzled."""

    tiling: Tiling
    codes: Array
    scales: Array
    amax: np.float32

    @property
    def tensor_factor(self) -> np.float32:
        """What the block scales are multiplied by."""
        format = self.tiling.format
        if not format.two_level or self.amax == 0:
            return ONE
        with np.errstate(all="ignore"):
            return np.float32(ONE / np.minimum(format.full_range / self.amax, FLOAT32_MAX))

    def dequantize(self) -> Array:
        """`code * (scale * tensor factor)` in float32."""
        format = self.tiling.format
        with np.errstate(all="ignore"):
            scales = format.scale.decode(self.scales) * self.tensor_factor
            return np.asarray(decode(self.codes, format.element) * self.tiling.per_element(scales))


@dataclass(frozen=True)
class Expected(Quantized):
    """The right answer, and the values on the way to it."""

    block_amax: Array
    scaled: Array
    defined: bool


def quantize(values: Array, recipe: Recipe, dtype: FloatFormat = FLOAT32) -> Expected:
    """Quantize a float32 matrix that was widened from `dtype`.

    Under a float scale, an element with a NaN code keeps it, and NaN is left out of the amax. In
    any other format a block with NaN or infinity gets a NaN scale, under which codes mean nothing,
    and the tensor's amax counts finite elements only.
    """
    tiling, scale = Tiling(recipe.format, (values.shape[0], values.shape[1])), recipe.format.scale
    marks_scale = scale.is_byte or recipe.element.nan_code is None
    counted = np.isfinite(values) if marks_scale else ~np.isnan(values)
    magnitudes = np.where(counted, np.abs(values), np.float32(0))
    block_amax = tiling.per_scale(tiling.block_max(magnitudes))
    amax = np.float32(block_amax.max(initial=0))
    scales, factor, divides, defined = recipe.scaling(block_amax, amax, dtype)
    if marks_scale and not counted.all():
        scales = np.where(tiling.per_scale(tiling.block_max(~counted)), scale.nan, scales)
    with np.errstate(all="ignore"):
        scaled = (np.divide if divides else np.multiply)(values, tiling.per_element(factor))
    codes = recipe.rounding(scaled, recipe.element)
    return Expected(tiling, codes, scales, amax, block_amax, scaled, defined)
