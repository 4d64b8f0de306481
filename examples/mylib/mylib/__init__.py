"""A small library with a sound dtype enum and a sound MXFP8 quantizer. Break either and see."""

from __future__ import annotations

import enum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

BLOCK = 32
E4M3_MAX = 448.0
E8M0_NAN = 255


class DType(enum.IntEnum):
    BF16 = 0
    E4M3 = 1
    E5M2 = 2
    E2M1 = 3

    @property
    def bits(self) -> int:
        return BITS[self]


BITS = {DType.BF16: 16, DType.E4M3: 8, DType.E5M2: 8, DType.E2M1: 4}


def to_mxfp8(x: Tensor) -> tuple[Tensor, Tensor]:
    """E4M3 codes, and for each 32 of them the smallest power-of-two scale that clips nothing."""
    import torch

    rows, columns = x.shape
    count = -(-columns // BLOCK)
    padded = torch.nn.functional.pad(x.float(), (0, count * BLOCK - columns))
    blocks = padded.reshape(rows, count, BLOCK)
    amax = blocks.abs().amax(dim=2, keepdim=True)

    bits = (amax * (1 / E4M3_MAX)).view(torch.int32)
    # Round the exponent up. Below 2^-126 the fields mean something else, and 2^-127 is the floor.
    exponent = torch.where(bits >= 2**23, (bits + 2**23 - 1) >> 23, bits > 2**22).clamp(max=253)
    inverse = ((254 - exponent) << 23).int().view(torch.float32)
    codes = (blocks * inverse).clamp(-E4M3_MAX, E4M3_MAX).to(torch.float8_e4m3fn)
    scales = torch.where(amax.isfinite(), exponent, E8M0_NAN).to(torch.uint8)
    return codes.flatten(1)[:, :columns].contiguous(), scales.squeeze(2)
