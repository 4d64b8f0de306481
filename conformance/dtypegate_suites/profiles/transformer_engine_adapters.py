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


def delayed_scaling(history: int) -> Any:
    """The state and the update of one quantizer, as `autocast` keeps them."""
    from transformer_engine.common.recipe import DelayedScaling
    from transformer_engine.pytorch.constants import tex
    from transformer_engine.pytorch.quantization import DelayedScalingRecipeState

    state = DelayedScalingRecipeState(DelayedScaling(amax_history_len=history), mode="forward")
    (quantizer,) = state.make_quantizers()
    quantizer.set_usage(columnwise=False)

    def quantize(x: Any) -> Any:
        tensor = quantizer(x)
        return tensor._data, tensor._scale_inv

    def update() -> None:
        amax = state.amax_history[0].clone()
        tex.fused_amax_and_scale_update_after_reduction(
            amax, [state.amax_history], [state.scale], "max", state.dtype, 0
        )

    vars(quantize).update(update=update)
    return quantize


def fused(producer: str) -> Callable[..., Any]:
    """`swiglu` or `rmsnorm`, with a given scale after the other arguments, or else in 1x128."""
    import torch
    from transformer_engine.pytorch import DType, Float8BlockQuantizer, Float8Quantizer
    from transformer_engine.pytorch.constants import TE_DType, tex

    def quantize(x: Any, *others: Any) -> Any:
        is_static = len(others) > (producer == "rmsnorm")
        if is_static:
            amax = torch.zeros(1, dtype=torch.float32, device=x.device)
            quantizer = Float8Quantizer(others[-1], amax, DType.kFloat8E4M3, columnwise=False)
        else:
            quantizer = Float8BlockQuantizer(
                DType.kFloat8E4M3, rowwise=True, columnwise=False, block_scaling_dim=1
            )
        # Its modules make the input contiguous before they call these.
        x = x.contiguous()
        if producer == "swiglu":
            out = tex.swiglu(x, quantizer)
        else:
            dtype = TE_DType[x.dtype]
            out = tex.rmsnorm_fwd(x, others[0], 1e-6, None, quantizer, dtype, 0, False)[0]
        if is_static:
            return out._data, out._scale_inv
        return out._rowwise_data, out._rowwise_scale_inv

    return quantize
