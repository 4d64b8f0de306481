"""Recipes as compressed-tensors' config describes them, and back."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from refquant.formats import E2M1, E4M3, E8M0, FLOAT32, INT4, INT8
from refquant.recipe import Recipe

METHOD = "compressed-tensors"
_FORMATS = {
    (E4M3, FLOAT32): "float-quantized",
    (INT8, FLOAT32): "int-quantized",
    (INT4, FLOAT32): "pack-quantized",
    (E4M3, E8M0): "mxfp8-quantized",
    (E2M1, E8M0): "mxfp4-pack-quantized",
    (E2M1, E4M3): "nvfp4-pack-quantized",
}


class Scheme(NamedTuple):
    format: str
    weights: Mapping[str, Any]


def scheme_of(recipe: Recipe, columns: int) -> Scheme:
    if (recipe.element, recipe.scale_type) not in _FORMATS:
        raise ValueError(f"it has no format for {recipe}")
    weights: dict[str, Any] = {
        "num_bits": recipe.element.bits,
        "type": "int" if recipe.integer else "float",
        "symmetric": "zero_points" not in recipe.outputs,
        "dynamic": False,
    }
    width = recipe.granularity.columns
    if width is None:
        weights["strategy"] = "tensor" if recipe.per_tensor else "channel"
    elif recipe.granularity.scale_rows != 1:
        weights |= {"strategy": "block", "block_structure": [recipe.granularity.rows, width]}
    elif columns % width:
        raise ValueError(f"its groups must be whole, and {columns} is not a multiple of {width}")
    else:
        strategy = "tensor_group" if "amax" in recipe.outputs else "group"
        weights |= {"strategy": strategy, "group_size": width}
    if recipe.scale_type is not FLOAT32:
        stored = "uint8" if recipe.scale_type is E8M0 else "float8_e4m3fn"
        weights["scale_dtype"] = f"torch.{stored}"
    if "zero_points" in recipe.outputs:
        weights["zp_dtype"] = "torch.int8"
    return Scheme(_FORMATS[recipe.element, recipe.scale_type], weights)


def recipe_of(weights: Mapping[str, Any], byte_scales: bool) -> Recipe:
    """A recipe that stores such weights. Integers get a row's scale in place of a tensor's."""
    bits, strategy = weights.get("num_bits"), weights.get("strategy")
    block: object = (1, weights.get("group_size"))
    if strategy in ("tensor", "channel"):
        block = "row"
    elif strategy == "block":
        block = weights.get("block_structure")
    if bits not in (4, 8):
        raise ValueError(f"refquant has no recipe with {bits} bits")
    if weights.get("type", "int") == "int":
        family = "int" if weights.get("symmetric", True) else "int-asymmetric"
        return Recipe(family, INT8 if bits == 8 else INT4, block)
    element = E4M3 if bits == 8 else E2M1
    if strategy == "tensor_group":
        return Recipe("nvfp4", element, block)
    if byte_scales:
        return Recipe("mx", element, block, "rceil")
    return Recipe("current", element) if strategy == "tensor" else Recipe("block", element, block)


def config(by_layer: Mapping[str, Scheme], plain: Sequence[str]) -> dict[str, Any]:
    """The `quantization_config`. It targets layers by name, as a state dict has no class names."""
    targets: dict[str, tuple[Scheme, list[str]]] = {}
    for layer, scheme in by_layer.items():
        targets.setdefault(repr(scheme), (scheme, []))[1].append(layer)
    formats = {scheme.format for scheme in by_layer.values()}
    return {
        "quant_method": METHOD,
        "format": formats.pop() if len(formats) == 1 else "mixed-precision",
        "quantization_status": "compressed",
        "config_groups": {
            f"group_{index}": {"targets": names, **scheme._asdict(), "input_activations": None}
            for index, (scheme, names) in enumerate(targets.values())
        },
        "ignore": list(plain),
    }


def groups(config: Any, path: Path) -> list[Mapping[str, Any]]:
    quantization = config.get("quantization_config") if isinstance(config, dict) else None
    if not isinstance(quantization, dict) or quantization.get("quant_method") != METHOD:
        raise ValueError(f"{path} has no quantization_config with the quant_method {METHOD!r}")
    every = (quantization.get("config_groups") or {}).values()
    return [group for group in every if isinstance(group, dict) and group.get("weights")]


def of_layer(groups: Sequence[Mapping[str, Any]], layer: str) -> list[Mapping[str, Any]]:
    """The weights of the groups that name a layer, or else of those that may name its class."""
    for matches in (
        lambda target: target == layer,
        lambda target: target.startswith("re:") and re.match(target[3:], layer),
        str.isidentifier,
    ):
        if found := [each["weights"] for each in groups if any(map(matches, each["targets"]))]:
            return found
    raise ValueError("no group of the config targets it")
