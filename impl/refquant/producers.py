"""RMSNorm and SiLU-mul in plain torch: what the fused kernels compute before they quantize."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from refquant.formats import INPUT_DTYPES
from refquant.granularity import Shape


def produce(
    name: str, x: Tensor, weight: Tensor | None, residual: Tensor | None, eps: float
) -> Tensor:
    if name == "silu_mul":
        width = x.shape[-1] // 2
        return (functional.silu(x[..., :width].float()) * x[..., width:]).to(x.dtype)
    assert weight is not None
    if residual is not None:
        x = residual.add_(x)
    wide = x.float()
    return (wide * (wide.square().mean(-1, keepdim=True) + eps).rsqrt() * weight).to(x.dtype)


def describe(operand: Tensor | None) -> tuple[Shape, torch.dtype, torch.device] | None:
    return None if operand is None else (operand.shape, operand.dtype, operand.device)


def output_shape(name: str, x: Any, weight: Any, residual: Any) -> Shape:
    """Takes what `describe` gives for each operand, and raises if they do not fit together."""
    shape, _, device = x
    if not len(shape):
        raise ValueError(f"{name} works on rows, so x needs a dimension; got a scalar")
    if name == "silu_mul":
        if shape[-1] % 2:
            raise ValueError(f"silu_mul needs rows of two equal halves; got width {shape[-1]}")
        return (*shape[:-1], shape[-1] // 2)
    if not _same(weight[0], [shape[-1]]) or weight[1] not in INPUT_DTYPES or weight[2] != device:
        raise ValueError(
            f"weight must be float32, float16 or bfloat16, of shape ({shape[-1]},) and on "
            f"{device}; got {_words(weight)}"
        )
    if residual is not None and not (_same(residual[0], shape) and residual[1:] == x[1:]):
        raise ValueError(f"residual must be like x, {_words(x)}; got {_words(residual)}")
    return tuple(shape)


def _same(a: Sequence[int], b: Sequence[int]) -> bool:
    """Compare shapes by axis: comparing them whole would specialize a compiled graph."""
    return len(a) == len(b) and all(a[axis] == b[axis] for axis in range(len(a)))


def _words(operand: Any) -> str:
    shape, dtype, device = operand
    return f"{dtype} of shape {tuple(shape)} on {device}"
