"""The dynamic quantizers of vLLM, as functions that return (codes, scales).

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
