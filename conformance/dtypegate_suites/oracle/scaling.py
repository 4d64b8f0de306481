"""From a block's amax to its scale. Each float32 operator is one IEEE operation, in this order."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dtypegate_suites.oracle.elements import Array, decode, encode, floor_log2
from dtypegate_suites.oracle.formats import (
    E2M1,
    E4M3,
    E8M0_BIAS,
    E8M0_NAN,
    FLOAT32,
    FloatFormat,
)
from dtypegate_suites.oracle.recipe import Recipe

ONE = np.float32(1)
FLOAT32_MAX = np.float32(FLOAT32.max)
NVFP4_RANGE = np.float32(E4M3.max * E2M1.max)
_E2M1_MAX = np.float32(E2M1.max)


class Scaling(NamedTuple):
    """For each block, the scale that is stored and the factor that its elements meet."""

    stored: Array
    factor: Array
    divides: bool = False
    # False where a variant's own arithmetic overflows or divides by zero, so that it prescribes
    # no bytes.
    defined: bool = True


def scaling(recipe: Recipe, amax: Array, tensor_amax: np.float32, dtype: FloatFormat) -> Scaling:
    """Scale blocks with these amaxes. Only FP8 gives a meaning to an infinite one."""
    with np.errstate(all="ignore"):
        if recipe.family == "fp8":
            return _fp8(recipe, amax, cap=dtype.max if recipe.block else FLOAT32.max)
        if recipe.family == "mx":
            return _mx(recipe, amax)
        return _NVFP4_VARIANTS[recipe.options["variant"]](amax, tensor_amax)


def scale_values(recipe: Recipe, stored: Array) -> Array:
    """Stored scales as float32, without NVFP4's tensor factor."""
    if recipe.family == "fp8":
        return stored
    if recipe.family == "nvfp4":
        return decode(stored, E4M3)
    powers = np.ldexp(1.0, stored.astype(np.int32) - E8M0_BIAS)
    return np.where(stored == E8M0_NAN, np.nan, powers).astype(np.float32)


def tensor_factor(recipe: Recipe, tensor_amax: np.float32) -> np.float32:
    """What the block scales are multiplied by when dequantizing."""
    if not recipe.two_level:
        return ONE
    with np.errstate(all="ignore"):
        if recipe.options["variant"] == "torchao":
            return tensor_amax / NVFP4_RANGE
        return ONE / _global_scale(tensor_amax)


def _fp8(recipe: Recipe, amax: Array, cap: float) -> Scaling:
    amax = np.maximum(amax, np.float32(recipe.options["amax_epsilon"]))
    scale = np.float32(recipe.element.max) / amax
    scale = np.where(np.isinf(scale), np.float32(cap), scale)
    if recipe.options["pow2_scales"] == "true":
        scale = np.ldexp(ONE, floor_log2(scale))
    scale = np.where((amax > 0) & np.isfinite(amax), scale, ONE)
    return Scaling(ONE / scale, scale)


def _mx(recipe: Recipe, amax: Array) -> Scaling:
    element, rule = recipe.element, recipe.options["scale_rule"]
    overflows = np.zeros(amax.shape, bool)
    if rule == "floor":
        exponent = floor_log2(amax) - element.emax
    elif rule == "ceil":
        exponent = _ceil_log2(amax) - element.emax
    elif rule == "even":
        # Despite its name, the rule rounds halves up.
        step = np.ldexp(1.0, floor_log2(amax) - element.mantissa_bits)
        rounded = np.floor(amax / step + 0.5) * step
        exponent = floor_log2(rounded) - element.emax
        overflows = rounded > FLOAT32.max
    else:
        exponent = _ceil_log2(amax * (ONE / np.float32(element.max)))
    exponent = np.where(amax < 2.0**-E8M0_BIAS, -E8M0_BIAS, np.maximum(exponent, -E8M0_BIAS))
    stored = np.where(overflows, E8M0_NAN, exponent + E8M0_BIAS).astype(np.uint8)
    return Scaling(stored, np.ldexp(ONE, -exponent))


def _ceil_log2(values: Array) -> Array:
    exponent = floor_log2(values)
    return np.asarray(exponent + (values > np.ldexp(1.0, exponent)))


def _global_scale(tensor_amax: np.float32) -> np.float32:
    scale = np.float32(np.minimum(NVFP4_RANGE / tensor_amax, FLOAT32_MAX))
    return ONE if tensor_amax == 0 or scale == 0 else scale


def _transformer_engine(amax: Array, tensor_amax: np.float32) -> Scaling:
    scale = _global_scale(tensor_amax)
    stored = encode(amax * (scale * (ONE / _E2M1_MAX)), E4M3)
    return Scaling(stored, np.minimum(ONE / (decode(stored, E4M3) * (ONE / scale)), FLOAT32_MAX))


def _torchao_single(amax: Array, tensor_amax: np.float32) -> Scaling:
    stored = encode(_normal_e4m3(amax / _E2M1_MAX), E4M3)
    return Scaling(stored, ONE / decode(stored, E4M3))


def _torchao(amax: Array, tensor_amax: np.float32) -> Scaling:
    scale = tensor_amax / NVFP4_RANGE
    stored = encode(_normal_e4m3((amax / _E2M1_MAX) / scale), E4M3)
    factor = (ONE / scale) / decode(stored, E4M3)
    return Scaling(stored, factor, defined=bool(np.isfinite(factor).all()))


def _nvfuser(amax: Array, tensor_amax: np.float32) -> Scaling:
    scale = NVFP4_RANGE / tensor_amax
    unrounded = _normal_e4m3((amax / _E2M1_MAX) * scale)
    return Scaling(
        encode(unrounded, E4M3), unrounded / scale, divides=True, defined=bool(np.isfinite(scale))
    )


def _normal_e4m3(values: Array) -> Array:
    return np.asarray(np.clip(values, np.float32(2.0**E4M3.emin), np.float32(E4M3.max)))


_NVFP4_VARIANTS: dict[str, Callable[[Array, np.float32], Scaling]] = {
    "te": _transformer_engine,
    "torchao": _torchao,
    "torchao-single": _torchao_single,
    "nvfuser": _nvfuser,
}
