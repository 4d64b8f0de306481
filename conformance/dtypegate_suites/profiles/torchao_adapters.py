"""Torchao's quantizers, as functions that return (codes, scales, ...) or a tensor subclass.

A repro quotes an adapter's source, so each one imports what it uses.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def float8(element: str, pow2: bool = False) -> Callable[[Any], Any]:
    import torch
    from torchao.float8.float8_utils import tensor_to_scale, to_fp8_saturated

    def quantize(x: Any) -> Any:
        dtype = getattr(torch, element)
        scale = tensor_to_scale(x, dtype, round_scales_to_power_of_2=pow2)
        return to_fp8_saturated(x.float() * scale, dtype), scale.reciprocal()

    return quantize


def float8_tensor(granularity: str) -> Callable[[Any], Any]:
    from torchao import quantization

    def quantize(x: Any) -> Any:
        blocks = getattr(quantization, granularity)()
        tensor = quantization.Float8Tensor.from_hp(x, granularity=blocks)
        return tensor.qdata, tensor.scale

    return quantize


def int8_tensor(granularity: str, mapping: str = "SYMMETRIC") -> Callable[[Any], Any]:
    from torchao import quantization

    def quantize(x: Any) -> Any:
        blocks = getattr(quantization, granularity)()
        tensor = quantization.Int8Tensor.from_hp(x, blocks, quantization.MappingType[mapping])
        parts = {"codes": tensor.qdata, "scales": tensor.scale}
        return parts if mapping == "SYMMETRIC" else {**parts, "zero_points": tensor.zero_point}

    return quantize


def int4(group: int, mapping: str = "SYMMETRIC") -> Callable[[Any], Any]:
    """One code a byte. torchao's packed INT4 tensors need a GPU or a kernel's own layout."""
    import torch
    from torchao.quantization import IntxUnpackedToInt8Tensor, MappingType

    dtype = torch.int4  # type: ignore[attr-defined]

    def quantize(x: Any) -> Any:
        tensor = IntxUnpackedToInt8Tensor.from_hp(
            x, (1, group), dtype, mapping_type=MappingType[mapping]
        )
        parts = {"codes": tensor.qdata, "scales": tensor.scale}
        return parts if mapping == "SYMMETRIC" else {**parts, "zero_points": tensor.zero_point}

    return quantize


def mx(element: str, mode: str, swizzled: bool = False) -> Callable[[Any], Any]:
    import torch
    from torchao.prototype.mx_formats.mx_tensor import ScaleCalculationMode, to_mx

    dtype = getattr(torch, element, element)  # torchao names FP6 with strings
    return lambda x: to_mx(x, dtype, 32, ScaleCalculationMode[mode], swizzled)[::-1]


def from_mx(element: str) -> Callable[[Any, Any], Any]:
    import torch
    from torchao.prototype.mx_formats.mx_tensor import to_dtype

    dtype = getattr(torch, element, element)
    return lambda codes, scales: to_dtype(codes, scales, dtype, 32, torch.float32)


def nvfp4(two_level: bool) -> Callable[[Any], Any]:
    from torchao.prototype.mx_formats.nvfp4_tensor import nvfp4_quantize, per_tensor_amax_to_scale

    def quantize(x: Any) -> Any:
        amax = x.abs().max()
        scales, codes = nvfp4_quantize(x, 16, per_tensor_amax_to_scale(amax) if two_level else None)
        return codes, scales, amax

    return quantize


def subclass(name: str, granularity: str) -> Callable[[Any], Any]:
    from torchao import quantization

    blocks = getattr(quantization, granularity)()
    return lambda x: getattr(quantization, name).from_hp(x, granularity=blocks)


def int4_subclass(group: int) -> Callable[[Any], Any]:
    import torch
    from torchao.quantization import IntxUnpackedToInt8Tensor

    dtype = torch.int4  # type: ignore[attr-defined]
    return lambda x: IntxUnpackedToInt8Tensor.from_hp(x, (1, group), dtype)


def mx_subclass(element: str) -> Callable[[Any], Any]:
    import torch
    from torchao.prototype.mx_formats.mx_tensor import MXTensor

    return lambda x: MXTensor.to_mx(x, getattr(torch, element), 32)


def nvfp4_subclass() -> Callable[[Any], Any]:
    from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor, per_tensor_amax_to_scale

    return lambda x: NVFP4Tensor.to_nvfp4(
        x, per_tensor_scale=per_tensor_amax_to_scale(x.abs().max())
    )
