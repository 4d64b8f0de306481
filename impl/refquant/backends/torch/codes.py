"""Element codes and their layouts, in plain torch operations that any device has."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import pad

from refquant.dtype import DType
from refquant.formats import FORMATS, FP8, FP8_NAN, INTEGERS
from refquant.granularity import cdiv
from refquant.recipe import SWIZZLE_COLUMNS, SWIZZLE_ROWS


def encode(values: Tensor, element: DType) -> Tensor:
    """The nearest codes to float32 values, which it overwrites: saturating, ties to even.

    The sign of zero is kept. In a format that lacks NaN, its code means nothing.
    """
    if element in INTEGERS:
        integers = INTEGERS[element]
        codes = values.round_().clamp_(integers.min, integers.max).to(torch.int8).view(torch.uint8)
        return codes.bitwise_and_((1 << integers.bits) - 1)
    form = FORMATS[element]
    if element in FP8 and values.is_cpu:  # Four times as fast, but not every device has it.
        positive_nan = values.clamp_(-form.max, form.max).nan_to_num_(torch.nan)
        return positive_nan.to(element.to_torch()).view(torch.uint8)

    is_nan = values.isnan() if element in FP8 else None
    sign = (values.view(torch.int32) >> 31).bitwise_and_(form.sign_bit)
    magnitude = values.abs_().clamp_(max=form.max)
    lowest_exponent = 128 - form.bias
    exponent = (magnitude.view(torch.int32) >> 23).clamp_(lowest_exponent, 127 + form.emax)
    # In a sum with this power of two, float32's last place is one step of the format.
    anchor = (exponent + (23 - form.mantissa_bits)).bitwise_left_shift_(23)
    steps = magnitude.add_(anchor.view(torch.float32)).view(torch.int32).sub_(anchor)
    steps.add_(exponent.sub_(lowest_exponent), alpha=1 << form.mantissa_bits)
    codes = steps.add_(sign).to(torch.uint8)
    return codes if is_nan is None else codes.masked_fill_(is_nan, FP8_NAN)


def table(element: DType, like: Tensor) -> Tensor:
    """The float32 value of each byte."""
    # Built on the device, because a copy from the host cannot be captured in a CUDA graph.
    every = torch.arange(256, dtype=torch.int32, device=like.device)
    if element in INTEGERS:
        unused = 32 - element.bits
        return (every << unused >> unused).float()
    form = FORMATS[element]
    magnitude = every & (form.sign_bit - 1)
    normal = (magnitude << (23 - form.mantissa_bits)) + ((127 - form.bias) << 23)
    subnormal = magnitude.float() * 2.0 ** (1 - form.bias - form.mantissa_bits)
    values = subnormal.where(magnitude < 1 << form.mantissa_bits, normal.view(torch.float32))
    values.masked_fill_(magnitude > form.max_code, torch.nan)
    if form.infinity_code is not None:
        values.masked_fill_(magnitude == form.infinity_code, torch.inf)
    return values.where(every & form.sign_bit == 0, -values)


def pad_to(matrix: Tensor, multiples: tuple[int, int]) -> Tensor:
    below, right = (-size % step for size, step in zip(matrix.shape, multiples, strict=True))
    return pad(matrix, (0, right, 0, below)) if below or right else matrix


def pack_nibbles(codes: Tensor) -> Tensor:
    codes = pad_to(codes, (1, 2))
    return codes[:, 0::2] | codes[:, 1::2] << 4


def unpack_nibbles(packed: Tensor) -> Tensor:
    return torch.stack((packed & 0xF, packed >> 4), dim=2).flatten(1)


def swizzle(scales: Tensor) -> Tensor:
    """Flatten into 128x4 tiles, in each of which rows 32 apart are neighbours."""
    padded = pad_to(scales, (SWIZZLE_ROWS, SWIZZLE_COLUMNS))
    down, across = padded.shape[0] // SWIZZLE_ROWS, padded.shape[1] // SWIZZLE_COLUMNS
    return padded.reshape(down, 4, 32, across, SWIZZLE_COLUMNS).transpose(1, 3).flatten()


def unswizzle(flat: Tensor, rows: int, columns: int) -> Tensor:
    down, across = cdiv(rows, SWIZZLE_ROWS), cdiv(columns, SWIZZLE_COLUMNS)
    tiles = flat.view(down, across, 32, 4, SWIZZLE_COLUMNS).transpose(1, 3)
    return tiles.reshape(down * SWIZZLE_ROWS, across * SWIZZLE_COLUMNS)[:rows, :columns]
