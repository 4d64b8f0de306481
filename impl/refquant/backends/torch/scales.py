"""From amax to scale for each scale rule. Every step is one float32 operation."""

from __future__ import annotations

import torch
from torch import Tensor

from refquant.backends.torch.codes import encode, table
from refquant.dtype import DType
from refquant.formats import E4M3, E8M0, E8M0_NAN, FLOAT32_MAX, INTEGERS, NVFP4_RANGE
from refquant.recipe import Recipe
from refquant.recipes.family import ScaleRule


def divide(numerator: float, denominator: Tensor) -> Tensor:
    """True division: `number / tensor` is a reciprocal and a product, which rounds twice."""
    return torch.full_like(denominator, numerator) / denominator


def block_scales(
    blocks: Tensor, recipe: Recipe, input_dtype: torch.dtype, tensor_amax: Tensor | None
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Each block's stored scale, what its elements are multiplied by, and its zero point."""
    if recipe.integer:
        return _integer_scales(blocks, recipe, input_dtype)
    magnitudes = blocks.abs()
    if recipe.rule.kind == "amax":
        amax = magnitudes.nan_to_num_(0.0, torch.inf).amax((1, 3))
        multiplier = amax_scale(amax, recipe, input_dtype)
        return divide(1.0, multiplier), multiplier, None
    amax = _largest(magnitudes)
    if recipe.rule.kind == "exponent":
        stored = e8m0_bytes(amax, recipe.rule)
    else:
        assert tensor_amax is not None
        stored = e4m3_bytes(amax, tensor_amax)
    scales = decode_scales(stored, recipe.scale_type, tensor_amax)
    return stored, divide(1.0, scales).clamp_(max=FLOAT32_MAX), None


def _largest(magnitudes: Tensor) -> Tensor:
    """Each block's amax, compared as integers: twice as fast, and NaN is the largest."""
    return magnitudes.view(torch.int32).amax((1, 3)).view(torch.float32)


def _integer_scales(
    blocks: Tensor, recipe: Recipe, input_dtype: torch.dtype
) -> tuple[Tensor, Tensor, Tensor | None]:
    """No code is NaN, so a block that holds NaN or infinity gets a scale of NaN."""
    below = None
    if recipe.rule.kind == "range":
        below = blocks.amin((1, 3)).neg_().clamp_(min=0)
        extent = blocks.amax((1, 3)).clamp_(min=0) * 0.5 + below * 0.5
    else:
        extent = _largest(blocks.abs())
    finite = extent.isfinite()
    multiplier = amax_scale(extent, recipe, input_dtype).where(finite, torch.nan)
    stored = divide(1.0, multiplier).where(finite, torch.nan)
    if below is None:
        return stored, multiplier, None
    codes = INTEGERS[recipe.element]
    zero_points = (below * multiplier).round_().add_(codes.min).clamp_(max=codes.max)
    return stored, multiplier, zero_points.where(finite, 0.0)


def amax_scale(amax: Tensor, recipe: Recipe, input_dtype: torch.dtype) -> Tensor:
    amax = amax.clamp(min=recipe.rule.amax_epsilon)
    scale = divide(recipe.reach, amax)
    scale.masked_fill_(scale.isinf(), recipe.scale_cap(input_dtype))
    if recipe.rule.pow2_scales:
        scale.view(torch.int32).bitwise_and_(0x7F800000)
    return scale.masked_fill_((amax == 0) | ~amax.isfinite(), 1.0)


def delayed_step(
    history: Tensor, scale: Tensor, limit: float, most_recent: bool
) -> tuple[Tensor, Tensor]:
    """The history and scale after one step. A step that saw only zeros changes neither."""
    latest = history[:1]
    idle = latest == 0
    amax = latest if most_recent else history.nan_to_num(0.0, torch.inf).amax(0, keepdim=True)
    rotated = history.roll(-1)
    rotated[:1].zero_()
    usable = ~idle & amax.isfinite() & (amax > 0)
    fresh = divide(limit, amax).clamp_(max=FLOAT32_MAX)
    return history.where(idle, rotated), fresh.where(usable, scale)


def e8m0_bytes(amax: Tensor, rule: ScaleRule) -> Tensor:
    finite = amax.isfinite()
    bits = (amax.where(finite, 0.0) * rule.factor).view(torch.int32)
    exponent = ((bits + rule.round_up) >> 23).masked_fill_(bits <= rule.zero_up_to, 0)
    is_nan = ~finite | (exponent == 255) if rule.overflow_is_nan else ~finite
    return (exponent - rule.shift).clamp_(min=0).masked_fill_(is_nan, E8M0_NAN).to(torch.uint8)


def tensor_scale(tensor_amax: Tensor) -> Tensor:
    """NVFP4's global scale: it maps the amax to the largest code under the largest scale."""
    scale = divide(NVFP4_RANGE, tensor_amax).clamp_(max=FLOAT32_MAX)
    return scale.where((tensor_amax > 0) & (scale > 0), 1.0)


def e4m3_bytes(amax: Tensor, tensor_amax: Tensor) -> Tensor:
    amax = amax.where(amax.isfinite(), torch.nan)
    return encode(amax * (tensor_scale(tensor_amax) * (1 / 6)), E4M3)


def decode_scales(stored: Tensor, scale_type: DType, tensor_amax: Tensor | None) -> Tensor:
    """What codes are multiplied by to dequantize them."""
    scales = stored
    if scale_type is E8M0:
        bits = (stored.int() << 23).clamp_(min=0x400000)  # Byte 0 is 2^-127, a subnormal.
        scales = bits.view(torch.float32).masked_fill_(stored == E8M0_NAN, torch.nan)
    elif scale_type is E4M3:
        scales = table(E4M3, stored)[stored.int()]
    return scales if tensor_amax is None else scales * divide(1.0, tensor_scale(tensor_amax))
