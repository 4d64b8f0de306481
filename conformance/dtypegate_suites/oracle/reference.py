"""Quantize and dequantize a matrix by any recipe."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dtypegate_suites.oracle.elements import Array, decode, encode
from dtypegate_suites.oracle.formats import E4M3, E8M0_NAN, FLOAT32, FloatFormat
from dtypegate_suites.oracle.layout import Layout
from dtypegate_suites.oracle.recipe import Recipe
from dtypegate_suites.oracle.scaling import scale_values, scaling, tensor_factor

_NAN_SCALES = {"mx": E8M0_NAN, "nvfp4": E4M3.sign_bit - 1}


@dataclass(frozen=True)
class Quantized:
    """A quantized matrix: one code an element, and scales unswizzled."""

    layout: Layout
    codes: Array
    scales: Array
    amax: np.float32

    def dequantize(self) -> Array:
        """`code * (scale * tensor factor)` in float32."""
        recipe = self.layout.recipe
        with np.errstate(all="ignore"):
            scales = scale_values(recipe, self.scales) * tensor_factor(recipe, self.amax)
            return np.asarray(decode(self.codes, recipe.element) * self.layout.per_element(scales))


@dataclass(frozen=True)
class Reference(Quantized):
    """The right answer, and the values on the way to it."""

    block_amax: Array
    scaled: Array
    defined: bool


def quantize(values: Array, recipe: Recipe, dtype: FloatFormat = FLOAT32) -> Reference:
    """Quantize a float32 matrix that was widened from `dtype`.

    FP8 leaves NaN out of the amax and keeps its code; a block with infinity gets the scale 1. An
    MX or NVFP4 block that holds either gets a NaN scale, under which codes mean nothing, and the
    tensor's amax counts finite elements only.
    """
    layout = Layout(recipe, (values.shape[0], values.shape[1]))
    counted = ~np.isnan(values) if recipe.family == "fp8" else np.isfinite(values)
    magnitudes = np.where(counted, np.abs(values), np.float32(0))
    block_amax = layout.per_scale(layout.block_max(magnitudes))
    amax = np.float32(block_amax.max(initial=0))

    scales, factor, divides, defined = scaling(recipe, block_amax, amax, dtype)
    if recipe.family != "fp8" and not counted.all():
        poisoned = layout.per_scale(layout.block_max(~counted))
        scales = np.where(poisoned, np.uint8(_NAN_SCALES[recipe.family]), scales)

    with np.errstate(all="ignore"):
        scaled = (np.divide if divides else np.multiply)(values, layout.per_element(factor))
    codes = encode(scaled, recipe.element)
    return Reference(layout, codes, scales, amax, block_amax, scaled, defined)
