"""Transformer Engine's FP8 quantizers, as functions that return row-wise (codes, scales).

A repro quotes an adapter's source, so each one imports what it uses.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def current_scaling(element: str) -> Callable[[Any], Any]:
    from transformer_engine.pytorch import DType, Float8CurrentScalingQuantizer

    quantizer = Float8CurrentScalingQuantizer(DType[element], "cuda", columnwise=False)

    def quantize(x: Any) -> Any:
        tensor = quantizer(x)
        return tensor._data, tensor._scale_inv

    return quantize


def block_scaling(element: str, dimensions: int, pow2: bool = True) -> Callable[[Any], Any]:
    """1x128, with transposed scales, or 128x128. Rows of scales are padded to a multiple of 4."""
    from transformer_engine.pytorch import DType, Float8BlockQuantizer

    quantizer = Float8BlockQuantizer(
        DType[element],
        rowwise=True,
        columnwise=False,
        force_pow_2_scales=pow2,
        block_scaling_dim=dimensions,
    )

    def quantize(x: Any) -> Any:
        tensor = quantizer(x)
        return tensor._rowwise_data, tensor._rowwise_scale_inv

    return quantize
