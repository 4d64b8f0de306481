"""From amax to scale for each scale rule. Every step is one float32 operation."""

from __future__ import annotations

import torch
from torch import Tensor

from refquant.backends.torch.codes import decode, encode
from refquant.dtype import DType
from refquant.formats import E4M3, E8M0, E8M0_NAN, FLOAT32_MAX, FORMATS, NVFP4_RANGE
from refquant.recipe import Recipe
from refquant.recipes.family import ScaleRule


def divide(numerator: float, denominator: Tensor) -> Tensor:
    """True division: `number / tensor` is a reciprocal and a product, which rounds twice."""
    return torch.full_like(denominator, numerator) / denominator


def tensor_amax(values: Tensor, *, finite_only: bool) -> Tensor:
    """The largest magnitude, without NaN, as float32 (1,)."""
    if values.numel() == 0:
        return values.new_zeros(1, dtype=torch.float32)
    magnitudes = values.abs().nan_to_num_(0.0, 0.0 if finite_only else torch.inf)
    return magnitudes.amax().float().view(1)


def fp8_scale(amax: Tensor, recipe: Recipe, input_dtype: torch.dtype) -> Tensor:
    amax = amax.clamp(min=recipe.rule.amax_epsilon)
    scale = divide(recipe.format.max, amax)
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


def _tensor_scale(tensor_amax: Tensor) -> Tensor:
    """The upper of two levels: it takes the amax to the largest code under the largest scale."""
    scale = divide(NVFP4_RANGE, tensor_amax).clamp_(max=FLOAT32_MAX)
    return scale.where((tensor_amax > 0) & (scale > 0), 1.0)


def e4m3_bytes(amax: Tensor, tensor_amax: Tensor) -> Tensor:
    amax = amax.where(amax.isfinite(), torch.nan)
    return encode(amax * (_tensor_scale(tensor_amax) * (1 / 6)), FORMATS[E4M3])


def decode_scales(stored: Tensor, scale_type: DType, tensor_amax: Tensor | None) -> Tensor:
    """What codes are multiplied by to dequantize them."""
    scales = stored
    if scale_type is E8M0:
        bits = (stored.int() << 23).clamp_(min=0x400000)  # Byte 0 is 2^-127, a subnormal.
        scales = bits.view(torch.float32).masked_fill_(stored == E8M0_NAN, torch.nan)
    elif scale_type is E4M3:
        scales = decode(stored, FORMATS[E4M3])
    return scales if tensor_amax is None else scales * divide(1.0, _tensor_scale(tensor_amax))
