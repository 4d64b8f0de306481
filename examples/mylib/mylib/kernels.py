"""A fused norm and quantizer in plain torch, with the signature that `--op rmsnorm` expects."""

from __future__ import annotations

from typing import TYPE_CHECKING

import mylib

if TYPE_CHECKING:
    from torch import Tensor

EPS = 1e-5


def rms_norm_mxfp8(x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    wide = x.float()
    normed = wide * (wide.square().mean(dim=1, keepdim=True) + EPS).rsqrt()
    return mylib.to_mxfp8(normed * weight)
