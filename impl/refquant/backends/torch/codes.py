"""Element codes and their layouts, in plain torch operations that any device has."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import pad

from refquant.formats import FP8_NAN, ElementFormat
from refquant.granularity import cdiv
from refquant.recipe import SWIZZLE_COLUMNS, SWIZZLE_ROWS


def encode(values: Tensor, element: ElementFormat) -> Tensor:
    """The nearest codes to float32 values: saturating, ties to even, the sign of zero kept."""
    magnitude = values.abs().clamp_(max=element.max)
    lowest_exponent = 128 - element.bias
    exponent = (magnitude.view(torch.int32) >> 23).clamp_(lowest_exponent, 127 + element.emax)
    # In a sum with this power of two, float32's last place is one step of the format.
    anchor = (exponent + (23 - element.mantissa_bits)) << 23
    steps = magnitude.add_(anchor.view(torch.float32)).view(torch.int32).sub_(anchor)
    codes = steps.add_(exponent.sub_(lowest_exponent) << element.mantissa_bits).to(torch.uint8)
    codes |= values.signbit().to(torch.uint8) << (element.exponent_bits + element.mantissa_bits)
    return codes.masked_fill_(values.isnan(), FP8_NAN)


def decode(codes: Tensor, element: ElementFormat) -> Tensor:
    """The float32 values of codes."""
    # Built on the device, because a copy from the host cannot be captured in a CUDA graph.
    every = torch.arange(256, dtype=torch.int32, device=codes.device)
    magnitude = every & (element.sign_bit - 1)
    normal = (magnitude << (23 - element.mantissa_bits)) + ((127 - element.bias) << 23)
    subnormal = magnitude.float() * 2.0 ** (1 - element.bias - element.mantissa_bits)
    table = subnormal.where(magnitude < 1 << element.mantissa_bits, normal.view(torch.float32))
    table.masked_fill_(magnitude > element.max_code, torch.nan)
    if element.infinity_code is not None:
        table.masked_fill_(magnitude == element.infinity_code, torch.inf)
    table = table.where(every & element.sign_bit == 0, -table)
    return table[codes.int()]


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
