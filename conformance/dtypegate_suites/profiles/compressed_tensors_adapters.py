"""The weight compressors of compressed-tensors, as functions of one matrix.

A repro quotes an adapter's source, so each one imports what it uses.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def weights(preset: str, format: str, **changes: Any) -> Callable[[Any], Any]:
    """What a checkpoint of this format stores for a weight, under a preset scheme."""
    from compressed_tensors.compressors import BaseCompressor
    from compressed_tensors.quantization import QuantizationArgs, preset_name_to_scheme, utils

    scheme = preset_name_to_scheme(preset, ["Linear"])
    args = scheme.weights = QuantizationArgs(**{**scheme.weights.model_dump(), **changes})
    compressor = BaseCompressor.get_value_from_registry(format)

    # The library leaves this step to its caller's observer, which keeps the weight's dtype.
    def extremes(x: Any) -> Any:
        if args.strategy == "tensor":
            return x.aminmax()
        if args.strategy == "channel":
            return x.aminmax(dim=-1, keepdim=True)
        if args.strategy != "block":
            return x.unflatten(-1, (-1, args.group_size)).aminmax(dim=-1)
        rows, columns = args.block_structure
        padded = utils.maybe_pad_tensor_for_block_quant(x, (rows, columns))
        tiles = padded.unflatten(-1, (-1, columns)).unflatten(-3, (-1, rows))
        return tiles.amin((-3, -1)), tiles.amax((-3, -1))

    def quantize(x: Any) -> Any:
        state = {"weight": x}
        if args.strategy == "tensor_group":
            state["weight_global_scale"] = utils.generate_gparam(*x.aminmax())
        state["weight_scale"], state["weight_zero_point"] = utils.calculate_qparams(
            *extremes(x), args, state.get("weight_global_scale")
        )
        stored = compressor.compress(state, scheme)
        names = {
            "weight": "codes",
            "weight_packed": "codes",
            "weight_scale": "scales",
            "weight_zero_point": "zero_points",
            "weight_global_scale": "global_scale",
        }
        return {names[key]: part for key, part in stored.items() if key in names}

    return quantize
