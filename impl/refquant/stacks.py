"""Quantizing each matrix of a stack separately, using the launch for a single matrix."""

from __future__ import annotations

import math
from collections.abc import Callable

import torch
from torch import Tensor

from refquant.granularity import Shape
from refquant.kernel import Outputs, QuantizeLaunch
from refquant.recipe import Part, Recipe


def _matrices(part: Tensor, shape: Shape) -> Tensor:
    """A part of a stack of this shape, with one leading dimension."""
    return part.flatten(0, len(shape) - 3)


def _new_parts(recipe: Recipe, shape: Shape, like: Tensor) -> dict[str, Tensor]:
    return {name: part.new(like) for name, part in recipe.output_specs(shape).items()}


def quantize(
    recipe: Recipe,
    columnwise: bool,
    alone: QuantizeLaunch,
    x: Tensor,
    given: Tensor | None,
    history: Tensor | None,
) -> Outputs:
    """`given` has one element, or one for each matrix."""
    shape = x.shape
    if not columnwise and recipe.can_join_matrices(shape[-2]):
        joined, specs = alone(x, given, history)[0], recipe.output_specs(shape)
        return {name: part.view(specs[name].shape) for name, part in joined.items()}, None
    rows = _new_parts(recipe, shape, x)
    columns = _new_parts(recipe, recipe.transposed(shape), x) if columnwise else {}
    if "amax" in columns:
        columns["amax"] = rows["amax"]
    if given is not None:
        given = given.reshape(-1, 1).expand(math.prod(shape[:-2]), 1)
    for index, matrix in enumerate(_matrices(x.detach(), shape)):
        results = alone(matrix, None if given is None else given[index], history)
        for parts, new in zip((rows, columns), results, strict=True):
            for name, part in (new or {}).items():
                _matrices(parts[name], shape)[index].copy_(part)
    return rows, columns or None


def dequantize(
    recipe: Recipe,
    shape: Shape,
    dtype: torch.dtype,
    alone: Callable[..., Tensor],
    *parts: Tensor | None,
) -> Tensor:
    """`alone` takes a shape and then the parts."""
    codes = parts[0]
    assert codes is not None
    if recipe.can_join_matrices(shape[-2]):
        return alone(shape, *parts)
    values = Part.dense(shape, dtype).new(codes)
    for index, matrix in enumerate(_matrices(values, shape)):
        own = (None if part is None else _matrices(part, shape)[index] for part in parts)
        matrix.copy_(alone(shape[-2:], *own))
    return values
