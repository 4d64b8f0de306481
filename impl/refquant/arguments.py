"""Validating a quantizer's arguments, and converting a given scale or amax to a tensor."""

from __future__ import annotations

import math
from numbers import Real

import torch
from torch import Tensor

from refquant.formats import FLOAT32_MAX
from refquant.tensor import QuantizedTensor

_LEAST_SCALE = 2.0**-149


def require_tensor(x: object) -> None:
    if not isinstance(x, Tensor):
        raise TypeError(f"a quantizer takes a torch.Tensor, not {type(x).__name__}")


def given_amax(amax: Tensor | float, x: Tensor, stacked: bool) -> Tensor:
    if not isinstance(amax, Tensor) and not (isinstance(amax, (float, Real)) and amax >= 0):
        raise ValueError(f"amax must be a tensor or a number, 0 or more; got {amax!r}")
    return _given("amax", amax, x, stacked)


def given_scale(scale: Tensor | float, x: Tensor, stacked: bool) -> Tensor:
    if not isinstance(scale, Tensor) and not (
        isinstance(scale, (float, Real)) and _LEAST_SCALE <= scale <= FLOAT32_MAX
    ):
        raise ValueError(f"scale must be a tensor or a positive, finite float32; got {scale!r}")
    return _given("scale", scale, x, stacked)


def _given(name: str, value: Tensor | float, x: Tensor, stacked: bool) -> Tensor:
    """A flat float32 tensor on x's device.

    Its values are not checked, which would wait for the GPU.
    """
    require_tensor(x)
    if not isinstance(value, Tensor):
        return x.new_full((1,), value, dtype=torch.float32)
    if type(value) is not Tensor and isinstance(value, QuantizedTensor):  # The first test is quick.
        value = value.dequantize(torch.float32)  # Kernels read it by its address.
    if value.shape != (1,):
        if value.numel() != 1 and not (stacked and value.numel() == math.prod(x.shape[:-2])):
            count = "one element, or one for each matrix" if stacked else "one element"
            raise ValueError(f"{name} must have {count}; got shape {tuple(value.shape)}")
        value = value.reshape(-1)
    if value.requires_grad or value.dtype is not torch.float32 or value.device != x.device:
        value = value.detach().to(x.device, torch.float32)
    return value
