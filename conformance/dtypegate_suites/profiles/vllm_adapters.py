"""The quantizing kernels and the scaled GEMM of vLLM, in the signatures of their ops.

A repro quotes an adapter's source, so each one imports what it uses.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def fp8(per_token: bool) -> Callable[[Any], Any]:
    from vllm._custom_ops import scaled_fp8_quant

    return lambda x: scaled_fp8_quant(x, use_per_token_if_dynamic=per_token)


def int8_per_token() -> Callable[[Any], Any]:
    from vllm._custom_ops import scaled_int8_quant

    return lambda x: scaled_int8_quant(x)[:2]


def fp8_groups(ue8m0: bool = False, column_major: bool = False) -> Callable[[Any], Any]:
    """The CUDA kernel for contiguous input. vLLM hands any other to Triton."""
    from vllm.model_executor.layers.quantization.utils.fp8_utils import per_token_group_quant_fp8

    return lambda x: per_token_group_quant_fp8(
        x, 128, column_major_scales=column_major, use_ue8m0=ue8m0
    )


def fp8_groups_triton() -> Callable[[Any], Any]:
    """The Triton kernel for every input, as on a platform that lacks the CUDA one."""
    from unittest.mock import patch

    from vllm.model_executor.layers.quantization.utils import fp8_utils

    def quantize(x: Any) -> Any:
        with patch.object(fp8_utils.current_platform, "is_cuda_alike", lambda: False):
            return fp8_utils.per_token_group_quant_fp8(x, 128, use_ue8m0=False)

    return quantize


def static_fp8(x: Any, scale: Any) -> Any:
    from vllm._custom_ops import scaled_fp8_quant

    return scaled_fp8_quant(x, scale)


def static_int8(x: Any, scale: Any) -> Any:
    from vllm._custom_ops import scaled_int8_quant

    return scaled_int8_quant(x, scale)[:2]


def rmsnorm_per_token(element: str) -> Callable[..., Any]:
    """With a residual, it serves `add-rmsnorm`."""
    import torch
    from vllm._custom_ops import rms_norm_dynamic_per_token_quant

    def quantize(x: Any, *others: Any) -> Any:
        *residual, weight = others
        dtype = getattr(torch, element)
        return rms_norm_dynamic_per_token_quant(x, weight, 1e-6, dtype, None, *residual)

    return quantize


def rmsnorm_per_block(x: Any, weight: Any) -> Any:
    import torch
    from vllm._custom_ops import rms_norm_per_block_quant

    return rms_norm_per_block_quant(x, weight, 1e-6, torch.float8_e4m3fn, [1, 128])


def silu_mul_per_block(x: Any) -> Any:
    import torch
    from vllm._custom_ops import silu_and_mul_per_block_quant

    return silu_and_mul_per_block_quant(x, 128, torch.float8_e4m3fn)


def masked_silu_mul(x: Any, counts: Any) -> Any:
    from vllm.model_executor.layers.fused_moe.experts import batched_deep_gemm_moe

    return batched_deep_gemm_moe.persistent_masked_m_silu_mul_quant(x, counts)


def scaled_mm(a_codes: Any, a_scales: Any, b_codes: Any, b_scales: Any) -> Any:
    import torch
    from vllm._custom_ops import cutlass_scaled_mm

    return cutlass_scaled_mm(a_codes, b_codes.t(), a_scales, b_scales.t(), torch.bfloat16)
