"""Refquant's delayed scaling and column-wise output, as functions of the recipe table.

A repro quotes an adapter's source, so each one imports what it uses.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def delayed(element: str, backend: str) -> Callable[[Any], Any]:
    """After one step on the same tensor, delayed scaling is current scaling."""
    import refquant

    def quantize(x: Any) -> Any:
        with x.device:  # or moving its state there would keep it out of a CUDA graph
            quantizer: Any = refquant.Float8DelayedScalingQuantizer(
                refquant.DType[element], history_len=1, backend=backend
            )
        quantizer(x)
        quantizer.update()
        return quantizer(x)

    return quantize


def columnwise(kind: str, element: str, **options: Any) -> Callable[[Any], Any]:
    """The column-wise output for the transpose is the quantization of the tensor itself."""
    import refquant

    quantizer = getattr(refquant, kind)(refquant.DType[element], columnwise=True, **options)
    return lambda x: quantizer(x.t().contiguous()).columnwise
