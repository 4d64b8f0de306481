"""ModelOpt's real quantizers, as functions that return (codes, scales) and any global scale.

A repro quotes an adapter's source, so each one imports what it uses.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def qtensor(kind: str, **options: Any) -> Callable[[Any], Any]:
    from modelopt.torch.quantization import qtensor as classes

    def quantize(x: Any) -> Any:
        tensor, *scales = getattr(classes, kind).quantize(x, **options)
        return tensor._quantized_data, *scales

    return quantize


def fp8_blocks(rows: int, columns: int) -> Callable[[Any], Any]:
    from modelopt.torch.quantization.qtensor import FP8QTensor

    def quantize(x: Any) -> Any:
        tensor, scales = FP8QTensor.quantize(x, block_sizes={-2: rows, -1: columns})
        return tensor._quantized_data, scales

    return quantize
