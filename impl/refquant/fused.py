"""RMSNorm and SiLU-mul, quantized by the kernel that computes them."""

from __future__ import annotations

from numbers import Real
from typing import Any

import torch
from torch import Tensor, is_grad_enabled

from refquant import executor, producers
from refquant.formats import FLOAT32_MAX
from refquant.ops import is_eager
from refquant.quantizers import Quantizer
from refquant.tensor import QuantizedTensor, wrap


def rms_norm(
    x: Tensor,
    weight: Tensor,
    eps: float = 1e-6,
    *,
    quantizer: Quantizer,
    residual: Tensor | None = None,
    scale: Tensor | float | None = None,
) -> QuantizedTensor:
    """Quantize `x * rsqrt(mean(x * x) + eps) * weight`, where the mean is over each row.

    With a `residual`, x is first added to it in place, and that sum is normalized. `scale` is for
    a Float8StaticQuantizer.
    """
    if not isinstance(eps, (float, Real)) or not 0 <= eps <= FLOAT32_MAX:
        raise ValueError(f"eps must be a finite float32, 0 or more; got {eps!r}")
    operands = (x, weight) if residual is None else (x, weight, residual)
    return _fuse("rms_norm", float(eps), quantizer, scale, operands)


def silu_mul(
    x: Tensor, *, quantizer: Quantizer, scale: Tensor | float | None = None
) -> QuantizedTensor:
    """Quantize `silu(gate) * up`, where the gate is the first half of each row and up the second.

    `scale` is for a Float8StaticQuantizer.
    """
    return _fuse("silu_mul", 0.0, quantizer, scale, (x,))


def _fuse(
    name: str, eps: float, quantizer: Quantizer, scale: Any, operands: tuple[Any, ...]
) -> QuantizedTensor:
    if not isinstance(quantizer, Quantizer):
        raise TypeError(f"quantizer must be a refquant quantizer; got {quantizer!r}")
    eager, one_kernel = True, quantizer._row_by_row
    for operand in operands:
        if not is_eager(operand):
            if not isinstance(operand, Tensor):
                raise TypeError(f"{name} takes tensors, not {type(operand).__name__}")
            eager = False
        if operand.requires_grad and is_grad_enabled():
            one_kernel = False  # The kernels have no backward.
    padded: tuple[Any, ...] = (*operands, None, None)
    x, weight, residual = padded[:3]
    given, history = quantizer._scale_and_history(x, scale)
    recipe, backend = quantizer._recipe, quantizer._backend

    if one_kernel and eager:
        outputs, shape = executor.fuse(
            backend, recipe, name, eps, x, given, history, weight, residual
        )
        return wrap(outputs, shape, x.dtype, x.device, recipe, backend)

    executor.require_input_dtype(x.dtype)
    shape = producers.output_shape(name, *map(producers.describe, (x, weight, residual)))
    if not one_kernel:
        produced = producers.produce(name, x, weight, residual, eps)
        return quantizer._quantize(produced, given, history)
    parts = torch.ops.refquant.fused.default(x, weight, residual, given, name, eps, recipe, backend)
    if history is not None:
        history[:1] = history[:1].fmax(parts[2])
    tensor: QuantizedTensor = torch.ops.refquant.wrap.default(
        list(parts), recipe, backend, shape, x.dtype
    )
    return tensor
