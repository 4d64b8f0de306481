"""One quantized weight as the tensors that compressed-tensors stores for it, and back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from refquant import tensor_parts
from refquant.backends.torch import codes as layout
from refquant.backends.torch.scales import divide, tensor_scale
from refquant.dtype import DType
from refquant.formats import E4M3, INPUT_DTYPES, INT4, NVFP4_RANGE
from refquant.granularity import Shape, cdiv
from refquant.interchange.schemes import Scheme, recipe_of, scheme_of
from refquant.recipe import Recipe
from refquant.tensor import QuantizedTensor

PARTS = tuple(
    f"weight{suffix}"
    for suffix in ("", "_packed", "_scale", "_zero_point", "_global_scale", "_shape", "_g_idx")
)
_DTYPES = {str(dtype).removeprefix("torch."): dtype for dtype in INPUT_DTYPES}


def quantized_layers(state: Mapping[str, Tensor]) -> list[str]:
    """The layers with any quantized part, so that one missing its scale is an error, not plain."""
    layers: dict[str, None] = {}
    for name, tensor in state.items():
        layer, _, part = name.rpartition(".")
        is_codes = part == "weight" and tensor.dtype in (torch.int8, torch.float8_e4m3fn)
        if is_codes or part in ("weight_packed", "weight_scale"):
            layers[layer] = None
    return list(layers)


def _pack(values: Tensor) -> Tensor:
    """INT4 values plus 8, eight to an int32 along each row, the first lowest."""
    unsigned = layout.pad_to((values.view(torch.uint8) + 8) & 0xF, (1, 8))
    return layout.pack_nibbles(unsigned).flatten().view(torch.int32).view(len(values), -1)


def _unpack(words: Tensor, element: DType, count: int) -> Tensor:
    """The first `count` signed values of each row."""
    if words.ndim != 2 or words.dtype is not torch.int32:
        raise ValueError(f"packed integers must be a matrix of int32; got {words.dtype}")
    if words.shape[1] != cdiv(count * element.bits, 32):
        raise ValueError(f"rows of {words.shape[1]} words do not hold {count} of {element.name}")
    unsigned = words.flatten().contiguous().view(torch.uint8).view(len(words), -1)
    if element is INT4:
        unsigned = layout.unpack_nibbles(unsigned)
    return (unsigned[:, :count] - (1 << (element.bits - 1))).view(torch.int8)


def store(tensor: QuantizedTensor) -> tuple[Scheme, dict[str, Tensor], dict[str, Any]]:
    """The tensor's scheme, its stored tensors by name, and metadata for what those leave out."""
    recipe, codes, scales = Recipe.from_text(tensor._recipe), tensor.codes, tensor.scales
    scheme = scheme_of(recipe, tensor.shape[1])
    note: dict[str, Any] = {
        "recipe": recipe.options(),
        "dtype": str(tensor.dtype).removeprefix("torch."),
    }
    parts: dict[str, Tensor] = {}
    if recipe.swizzled:
        scales = layout.unswizzle(scales, *recipe.granularity.scale_grid(tensor.shape))
    if tensor.amax is not None:
        scales = scales.view(E4M3.to_torch())
        parts["weight_global_scale"] = tensor_scale(tensor.amax)
        note["amax"] = tensor.amax.item()
    parts["weight_scale"], zero_points = scales, tensor.zero_points
    if recipe.element is INT4:
        parts["weight_packed"] = _pack(layout.unpack_nibbles(codes)[:, : tensor.shape[1]])
        parts["weight_shape"] = torch.tensor(tensor.shape)
        zero_points = None if zero_points is None else _pack(zero_points.T).T
    elif recipe.packed:
        parts["weight_packed"] = codes
    else:
        parts["weight"] = codes.view(recipe.element.to_torch())
    if zero_points is not None:
        parts["weight_zero_point"] = zero_points
    return scheme, parts, note


def load(
    parts: Mapping[str, Tensor],
    candidates: Sequence[Mapping[str, Any]],
    note: Mapping[str, Any] | None,
    model_dtype: object,
) -> QuantizedTensor:
    """Load a weight with the first of the config's `candidates` that fits its parts."""
    if "weight_g_idx" in parts:
        raise ValueError("its groups are reordered (weight_g_idx), which refquant cannot hold")
    scales = parts["weight_scale"]
    dtype = _DTYPES.get(str(note["dtype"] if note else model_dtype))
    dtype = dtype or (scales.dtype if scales.dtype in INPUT_DTYPES else torch.bfloat16)
    errors = []
    for weights in candidates:
        try:
            recipe = Recipe(**note["recipe"]) if note else recipe_of(weights, scales.itemsize == 1)
            return _load_as(recipe, parts, dtype, note and note.get("amax"))
        except (KeyError, TypeError, ValueError) as error:
            errors.append(error)
    raise errors[0]


def _load_as(
    recipe: Recipe, parts: Mapping[str, Tensor], dtype: torch.dtype, amax: Any
) -> QuantizedTensor:
    scales, zero_points = parts["weight_scale"], parts.get("weight_zero_point")
    if "zero_points" not in recipe.outputs and zero_points is not None:
        if zero_points.float().any():
            raise ValueError("it has zero points, but its scheme is symmetric")
        zero_points = None  # Older writers stored them.
    if recipe.integer:
        codes, shape = _integer_codes(parts, recipe)
        if (
            zero_points is not None
            and zero_points.dtype is torch.int32
            and "weight_packed" in parts
        ):
            zero_points = _unpack(zero_points.T, recipe.element, shape[0]).T
    else:
        codes = parts["weight_packed" if recipe.packed else "weight"]
        shape = tensor_parts.shape_of(codes, recipe)
    if recipe.per_row and scales.numel() == 1:
        scales = scales.expand(shape[0], 1)
        zero_points = None if zero_points is None else zero_points.expand(shape[0], 1)
    if "amax" in recipe.outputs:
        amax = _amax(parts["weight_global_scale"], amax)
    given = {"codes": codes, "scales": scales, "amax": amax, "zero_points": zero_points}
    unswizzled = replace(recipe, scale_layout="linear") if recipe.swizzled else recipe
    conforming = tensor_parts.conform(unswizzled, shape, given)
    if recipe.swizzled:
        conforming["scales"] = layout.swizzle(conforming["scales"])
    return QuantizedTensor.__tensor_unflatten__(conforming, (recipe.text, "auto", dtype), shape)


def _integer_codes(parts: Mapping[str, Tensor], recipe: Recipe) -> tuple[Tensor, Shape]:
    """The codes as refquant stores them, and the weight's shape. INT4 may come one to a byte."""
    if "weight_packed" in parts:
        shape = tuple(parts["weight_shape"].tolist())
        codes = _unpack(parts["weight_packed"], recipe.element, shape[-1])
    else:
        codes, shape = parts["weight"], tuple(parts["weight"].shape)
        if recipe.packed and (codes.dtype is not torch.int8 or (codes.clamp(-8, 7) != codes).any()):
            raise ValueError("its four-bit codes must be int8, from -8 to 7")
    return layout.pack_nibbles(codes.view(torch.uint8) & 0xF) if recipe.packed else codes, shape


def _amax(global_scale: Tensor, noted: float | None) -> Tensor:
    """The amax, from the global scale, which other tools may have changed.

    The amax in the metadata is exact, so it is used if it still gives that global scale.
    """
    global_scale = global_scale.float().flatten()
    if len(global_scale) != 1 or not 0 < global_scale.item() < torch.inf:
        raise ValueError(f"its global scale must be one positive number: {global_scale.tolist()}")
    if noted is not None and tensor_scale(amax := torch.tensor([noted]).float()) == global_scale:
        return amax
    return divide(NVFP4_RANGE, global_scale)
