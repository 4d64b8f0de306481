"""The stored form of tensors, and its version. Checkpoints name `load_tensor`: never move it."""

from __future__ import annotations

import copyreg
from typing import Any

import torch

from refquant.executor import require_input_dtype
from refquant.recipe import Part, Recipe
from refquant.tensor import QuantizedTensor

FORMAT_VERSION = 1


def require_known_version(version: object) -> None:
    if version != FORMAT_VERSION:
        raise ValueError(
            f"this checkpoint has refquant format version {version!r}, but this refquant reads "
            f"version {FORMAT_VERSION}; upgrade dtypegate to load it"
        )


def tensor_state(tensor: QuantizedTensor) -> dict[str, Any]:
    return {
        "version": FORMAT_VERSION,
        "recipe": Recipe.from_text(tensor._recipe).options(),
        "shape": tuple(tensor.shape),
        "dtype": tensor.dtype,
        "parts": tensor._parts(),
        "requires_grad": tensor.requires_grad,
        "parameter": isinstance(tensor, torch.nn.Parameter),
    }


def load_tensor(state: dict[str, Any]) -> Any:
    require_known_version(state.get("version"))
    try:
        recipe, shape, parts = Recipe(**state["recipe"]), tuple(state["shape"]), state["parts"]
        require_input_dtype(state["dtype"])
        _require_layout(recipe, shape, parts)
        # The backend is not stored: it is a choice of speed, and this machine may lack it.
        context = recipe.text, "auto", state["dtype"]
        tensor = QuantizedTensor.__tensor_unflatten__(parts, context, shape)
        if state["parameter"]:
            return torch.nn.Parameter(tensor, state["requires_grad"])
        return tensor.requires_grad_(state["requires_grad"])
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"this checkpoint holds a damaged QuantizedTensor: {error!r}") from error


def _require_layout(recipe: Recipe, shape: tuple[int, ...], parts: dict[str, Any]) -> None:
    """Validate the parts' shapes and strides, since kernels read them without bounds checks."""
    if recipe.stacked and len(shape) < 3:
        raise ValueError(f"{shape} is not the shape of a stack of matrices")
    expected = recipe.output_specs(shape)
    if "columnwise" in parts:
        expected["columnwise"] = Part.dense(recipe.transposed(shape), parts["columnwise"].dtype)
        if parts["columnwise"]._recipe != recipe.text:
            raise ValueError("the column-wise copy has another recipe")
    found = {name: (tuple(part.shape), part.dtype) for name, part in parts.items()}
    wanted = {name: spec[:2] for name, spec in expected.items()}
    if found != wanted:
        raise ValueError(f"{recipe} of shape {shape} needs {wanted}, not {found}")
    device = parts["codes"].device
    if not all(expected[name].lays_out(it) and it.device == device for name, it in parts.items()):
        raise ValueError("its parts must be contiguous in the recipe's layout, and on one device")


copyreg.pickle(QuantizedTensor, lambda tensor: (load_tensor, (tensor_state(tensor),)))
