"""Bit-exact FP8, MX and NVFP4 quantization for PyTorch."""

from refquant import _requirements  # noqa: F401

# isort: split
from refquant import native
from refquant.cache import cache_clear, cache_info
from refquant.dtype import FROM_TORCH, TO_TORCH, DType, DTypeSupported, cast_precision_bits

__all__ = [
    "FROM_TORCH",
    "TO_TORCH",
    "DType",
    "DTypeSupported",
    "cache_clear",
    "cache_info",
    "cast_precision_bits",
    "native",
]
