"""From amax to scale for each family of recipes. Every step is one float32 operation."""

from __future__ import annotations

import torch
from torch import Tensor

from refquant.backends.torch.codes import decode, encode
from refquant.dtype import DType
from refquant.formats import E8M0_NAN, FLOAT32_MAX, FORMATS, NVFP4_RANGE, ScaleRule
from refquant.recipe import Recipe

_E4M3 = FORMATS[DType.kFloat8E4M3]


def divide(numerator: float, denominator: Tensor) -> Tensor:
    """True division: `number / tensor` is a reciprocal and a product, which rounds twice."""
    return torch.full_like(denominator, numerator) / denominator


def fp8_scale(amax: Tensor, recipe: Recipe, input_dtype: torch.dtype) -> Tensor:
    amax = amax.clamp(min=recipe.amax_epsilon)
    scale = divide(recipe.format.max, amax)
    scale.masked_fill_(scale.isinf(), recipe.scale_cap(input_dtype))
    if recipe.pow2_scales:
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


def decode_e8m0(scale_bytes: Tensor) -> Tensor:
    # Byte 0 is 2^-127, a subnormal.
    bits = (scale_bytes.int() << 23).clamp_(min=0x400000)
    return bits.view(torch.float32).masked_fill_(scale_bytes == E8M0_NAN, torch.nan)


def _nvfp4_tensor_scale(tensor_amax: Tensor) -> Tensor:
    scale = divide(NVFP4_RANGE, tensor_amax).clamp_(max=FLOAT32_MAX)
    return scale.where((tensor_amax > 0) & (scale > 0), 1.0)


def nvfp4_bytes(amax: Tensor, tensor_amax: Tensor) -> Tensor:
    amax = amax.where(amax.isfinite(), torch.nan)
    return encode(amax * (_nvfp4_tensor_scale(tensor_amax) * (1 / 6)), _E4M3)


def decode_nvfp4(scale_bytes: Tensor, tensor_amax: Tensor) -> Tensor:
    return decode(scale_bytes, _E4M3) * divide(1.0, _nvfp4_tensor_scale(tensor_amax))
