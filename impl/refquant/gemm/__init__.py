"""The product of two quantized tensors."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from refquant import executor, ops
from refquant.gemm import hardware
from refquant.gemm.hardware import Operand
from refquant.granularity import Shape
from refquant.recipe import Recipe
from refquant.tensor import QuantizedTensor


def scaled_mm(
    a: QuantizedTensor, b: QuantizedTensor, out_dtype: torch.dtype = torch.bfloat16
) -> Tensor:
    """`a @ b.T` for `a` of shape (..., K) and `b` of shape (N, K), or for two stacks of matrices.

    It takes torch's FP8 or INT8 GEMM where the device has one for these recipes. Elsewhere, and
    where a gradient is wanted, it dequantizes and multiplies in float32.
    """
    if not (isinstance(a, QuantizedTensor) and isinstance(b, QuantizedTensor)):
        raise TypeError(
            f"scaled_mm takes two QuantizedTensors, not {type(a).__name__} and {type(b).__name__}"
        )
    executor.require_input_dtype(out_dtype)
    stacks_match = b.ndim == 2 or (a.ndim == b.ndim and a.shape[:-2] == b.shape[:-2])
    if not a.ndim or b.ndim < 2 or a.shape[-1] != b.shape[-1] or not stacks_match:
        raise ValueError(
            "scaled_mm gives a @ b.T, so it needs shapes (..., K) and (N, K), or (E, M, K) and "
            f"(E, N, K); got {tuple(a.shape)} and {tuple(b.shape)}"
        )
    if a.device != b.device:
        raise ValueError(f"a is on {a.device} and b on {b.device}")
    if (a.requires_grad or b.requires_grad) and torch.is_grad_enabled():
        return _in_float32(a.dequantize(torch.float32), b.dequantize(torch.float32), out_dtype)
    run = _run if ops.is_eager(a.codes) else torch.ops.refquant.scaled_mm.default
    product: Tensor = run(*_arguments(a), *_arguments(b), out_dtype)
    return product


def _arguments(tensor: QuantizedTensor) -> tuple[Any, ...]:
    third = tensor._third()
    parts = [tensor.codes, tensor.scales, *([] if third is None else [third])]
    return parts, tensor._recipe, tensor._backend, tensor.shape


def _in_float32(a: Tensor, b: Tensor, out_dtype: torch.dtype) -> Tensor:
    if a.is_meta:  # It has no autocast.
        return (a @ b.mT).to(out_dtype)
    with torch.autocast(a.device.type, enabled=False):
        return (a @ b.mT).to(out_dtype)


def _operand(parts: list[Tensor], text: str, shape: Shape) -> Operand:
    recipe = Recipe.from_text(text)
    return Operand(recipe, tuple(shape), *ops.laid_out(recipe, shape, parts))


def _run(*arguments: Any) -> Tensor:
    a_parts, a_text, a_backend, a_shape, b_parts, b_text, b_backend, b_shape, out_dtype = arguments
    a, b = _operand(a_parts, a_text, a_shape), _operand(b_parts, b_text, b_shape)
    if (product := hardware.multiply(a, b, out_dtype)) is not None:
        return product.view(*a.shape[:-1], b.shape[0])
    a_values = executor.dequantize(a_backend, a_text, torch.float32, *a[1:])
    b_values = executor.dequantize(b_backend, b_text, torch.float32, *b[1:])
    return _in_float32(a_values, b_values, out_dtype)


def _fake(*arguments: Any) -> Tensor:
    (codes, *_), _, _, a_shape, *_, b_shape, out_dtype = arguments
    product: Tensor = codes.new_empty((*a_shape[:-1], b_shape[-2]), dtype=out_dtype)
    return product


ops.define(
    "scaled_mm(Tensor[] a, str a_recipe, str a_backend, SymInt[] a_shape, Tensor[] b, "
    "str b_recipe, str b_backend, SymInt[] b_shape, ScalarType out_dtype) -> Tensor",
    _run,
    _fake,
)
