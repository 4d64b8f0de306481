"""Bit-exact FP8, MX, NVFP4 and integer quantization for PyTorch."""

from refquant import _requirements  # noqa: F401

# isort: split
import torch

from refquant import checkpoint, native, tensor_ops  # noqa: F401
from refquant.cache import cache_clear, cache_info
from refquant.delayed import Float8DelayedScalingQuantizer
from refquant.dtype import FROM_TORCH, TO_TORCH, DType, DTypeSupported, cast_precision_bits
from refquant.executor import NoKernelError
from refquant.fused import rms_norm, silu_mul
from refquant.gemm import scaled_mm
from refquant.interchange import load_safetensors, save_safetensors
from refquant.quantizers import (
    Float8BlockQuantizer,
    Float8CurrentScalingQuantizer,
    Float8StaticQuantizer,
    IntQuantizer,
    MXQuantizer,
    NVFP4Quantizer,
    Quantizer,
)
from refquant.tensor import QuantizedTensor

__all__ = [
    "FROM_TORCH",
    "TO_TORCH",
    "DType",
    "DTypeSupported",
    "Float8BlockQuantizer",
    "Float8CurrentScalingQuantizer",
    "Float8DelayedScalingQuantizer",
    "Float8StaticQuantizer",
    "IntQuantizer",
    "MXQuantizer",
    "NVFP4Quantizer",
    "NoKernelError",
    "QuantizedTensor",
    "Quantizer",
    "cache_clear",
    "cache_info",
    "cast_precision_bits",
    "load_safetensors",
    "native",
    "rms_norm",
    "save_safetensors",
    "scaled_mm",
    "silu_mul",
]

torch.serialization.add_safe_globals(
    [
        DType,
        # A checkpoint that holds the native enum loads as DType.
        (DType, "refquant.native.DType"),
        Float8BlockQuantizer,
        Float8CurrentScalingQuantizer,
        Float8DelayedScalingQuantizer,
        Float8StaticQuantizer,
        IntQuantizer,
        MXQuantizer,
        NVFP4Quantizer,
        checkpoint.load_tensor,
    ]
)
