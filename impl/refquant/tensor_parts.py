"""Validating codes and scales from elsewhere, and converting them to the kernels' layout."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Real

import torch
from torch import Tensor

from refquant.dtype import TO_TORCH, DType
from refquant.formats import E2M1
from refquant.granularity import Shape, matrix_shape
from refquant.recipe import Part, Recipe


def shape_of(codes: Tensor, recipe: Recipe) -> Shape:
    """The shape of the tensor that the codes represent, assuming that rows are not padded."""
    if recipe.packed and codes.ndim:
        return (*codes.shape[:-1], 2 * codes.shape[-1])
    return tuple(codes.shape)


def conform(recipe: Recipe, shape: Shape, given: Mapping[str, object]) -> dict[str, Tensor]:
    if not all(type(size) is int and size >= 0 for size in shape):
        raise ValueError(f"shape must be sizes of 0 or more; got {shape!r}")
    specs, parts = recipe.output_specs(shape), dict[str, Tensor]()
    for name, value in given.items():
        if (value is None) == (name in specs):
            raise ValueError(f"{recipe} {'needs' if value is None else 'has no'} {name}")
        if value is None:
            continue
        spec = specs[name]
        if isinstance(value, Real) and spec.dtype is torch.float32:
            value = parts["codes"].new_full((), float(value), dtype=spec.dtype)
        if not isinstance(value, Tensor):
            raise TypeError(f"{name} must be a tensor, not {type(value).__name__}")
        if parts and value.device != parts["codes"].device:
            raise ValueError(f"{name} is on {value.device}, but codes on {parts['codes'].device}")
        if not _same_grid(value.shape, spec.shape):
            raise ValueError(
                f"{recipe} of shape {shape} needs {name} of shape {spec.shape}; "
                f"got {tuple(value.shape)}"
            )
        holds = {"codes": recipe.element, "scales": recipe.scale_type}.get(name)
        stored = _stored(value.detach(), name, spec, holds)
        parts[name] = spec.laid_out(stored.reshape(spec.shape))
    return parts


def _same_grid(found: Shape, wanted: Shape) -> bool:
    """Dimensions of size 1 may be missing, and the leading ones flattened."""
    squeezed = [[size for size in shape if size != 1] for shape in (found, wanted)]
    return squeezed[0] == squeezed[1] or matrix_shape(found) == matrix_shape(wanted)


def _stored(value: Tensor, name: str, spec: Part, holds: DType | None) -> Tensor:
    """The same numbers in the dtype that they are stored in."""
    if spec.dtype is torch.float32:
        if value.is_floating_point():
            return value.to(torch.float32, copy=type(value) is not Tensor)
        raise TypeError(f"{name} must be floating point; got {value.dtype}")
    if holds is None:  # Zero points.
        if not value.is_floating_point() and (
            value.dtype is spec.dtype or bool((value.to(spec.dtype).long() == value.long()).all())
        ):
            return value.to(spec.dtype)
        raise ValueError(f"{name} must be signed integers that fit int8; got {value.dtype}")
    own = torch.float4_e2m1fn_x2 if holds is E2M1 else TO_TORCH.get(holds, torch.uint8)
    if value.dtype not in (own, torch.uint8):
        valid = " or ".join(sorted({str(own), str(torch.uint8)}))
        raise TypeError(f"{name} of {holds.name} must be {valid}; got {value.dtype}")
    return value.view(spec.dtype)
