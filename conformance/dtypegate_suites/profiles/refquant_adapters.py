"""Refquant's delayed scaling, column-wise output, producers and GEMM, as dtypegate calls them.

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


def fused(op: str, kind: str, element: str, **options: Any) -> Callable[..., Any]:
    """In the signature of `--op`: `rmsnorm`, `add-rmsnorm` or `silu-mul`, each perhaps static."""
    import refquant

    quantizer = getattr(refquant, kind)(refquant.DType[element], **options)

    def quantize(x: Any, *others: Any) -> Any:
        scale = None
        if kind == "Float8StaticQuantizer":
            others, scale = others[:-1], others[-1]
        if op == "silu-mul":
            return refquant.silu_mul(x, quantizer=quantizer, scale=scale)
        residual = others[0] if op == "add-rmsnorm" else None
        return refquant.rms_norm(x, others[-1], quantizer=quantizer, residual=residual, scale=scale)

    return quantize


def scaled_mm(kind: str, element: str, a: Any, b: Any) -> Callable[..., Any]:
    """`a` and `b` are the operands' blocks."""
    import refquant

    left, right = (getattr(refquant, kind)(refquant.DType[element], block=it) for it in (a, b))
    from_parts = refquant.QuantizedTensor.from_parts
    return lambda a_codes, a_scales, b_codes, b_scales: refquant.scaled_mm(
        from_parts(left, a_codes, a_scales), from_parts(right, b_codes, b_scales)
    )
