"""Reading whatever a quantizer returns as flat arrays."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from dtypegate.authoring import count
from dtypegate_suites.oracle.elements import Array
from dtypegate_suites.oracle.layouts import LINEAR, Shape
from dtypegate_suites.oracle.recipe import Recipe
from dtypegate_suites.oracle.reference import Quantized
from dtypegate_suites.oracle.tiling import Tiling


class Malformed(Exception):
    """The result is not codes and scales at all."""


@dataclass(frozen=True, eq=False)
class Output:
    """One-byte dtypes are bytes here, and wider floats are float32."""

    codes: Array
    scales: Array
    amax: Array | None
    #: The dtypes and shapes as they were returned.
    description: str
    #: True for a result with attributes, false for a tuple.
    is_object: bool

    def same_as(self, other: Output) -> bool:
        return self.codes.tobytes() == other.codes.tobytes() and self.scaled_like(other)

    def scaled_like(self, other: Output) -> bool:
        pairs = (self.scales, other.scales), (self.amax, other.amax)
        return all(a is None or b is None or a.tobytes() == b.tobytes() for a, b in pairs)

    def tiling(self, recipe: Recipe, shape: Shape) -> Tiling:
        """A tile's scale that the recipe repeats on each row may also be stored once."""
        once = Tiling(replace(recipe.format, repeats_rows=False), shape)
        fits = recipe.format.layout is LINEAR and self.scales.size == once.scale_count
        return once if fits else Tiling(recipe.format, shape)

    def misfit(self, recipe: Recipe, shape: Shape) -> str | None:
        """What the recipe asks for and this output lacks, if anything."""
        tiling = self.tiling(recipe, shape)
        rows, columns = tiling.code_shape
        if self.codes.dtype != np.uint8 or self.codes.size != rows * columns:
            return f"{rows}x{columns} one-byte codes"
        is_float = not recipe.format.scale.is_byte
        if (self.scales.dtype == np.float32) != is_float or self.scales.size != tiling.scale_count:
            sizes = "{}x{}".format(*tiling.scale_shape)
            if recipe.format.layout is not LINEAR:
                sizes = f"{tiling.scale_count} {recipe.format.layout.name} and padded"
            return f"{sizes} {'float32' if is_float else 'one-byte'} scales"
        if tiling.format.two_level and (self.amax is None or self.amax.size != 1):
            return "the tensor's amax as a third result"
        return None

    def unpack(self, tiling: Tiling) -> Quantized:
        """The output must fit the tiling."""
        amax = self.amax[0] if self.amax is not None and tiling.format.two_level else 0
        scales = self.scales[tiling.scale_offsets()]
        return Quantized(tiling, tiling.load_codes(self.codes), scales, np.float32(amax))


def parts_of(result: Any) -> list[Any]:
    """The codes, the scales and perhaps the amax, from a tuple or from attributes."""
    if isinstance(result, (tuple, list)):
        parts = list(result)
    else:
        parts = [getattr(result, name, None) for name in ("codes", "scales", "amax")]
    # A plain tensor has a method called amax.
    return [part for part in parts if part is not None and not callable(part)]


def read_output(result: Any) -> Output:
    parts, is_object = parts_of(result), not isinstance(result, (tuple, list))
    if len(parts) not in (2, 3):
        if not is_object:
            raise Malformed(count(len(parts), "result"))
        raise Malformed("None" if result is None else f"one {type(result).__name__}")
    tensors = [_as_tensor(part) for part in parts]
    codes, scales, *amax = map(_flat, tensors)
    description = ", ".join(
        f"{str(each.dtype).removeprefix('torch.')} {tuple(each.shape)}" for each in tensors
    )
    return Output(codes, scales, amax[0] if amax else None, description, is_object)


def _as_tensor(part: Any) -> torch.Tensor:
    try:
        return torch.as_tensor(part).detach()
    except (TypeError, ValueError, RuntimeError):
        raise Malformed(f"a {type(part).__name__} where a tensor belongs") from None


def _flat(tensor: torch.Tensor) -> Array:
    if tensor.element_size() == 1:
        tensor = tensor.view(torch.uint8)
    elif tensor.is_floating_point():
        tensor = tensor.float()
    else:
        raise Malformed(f"a tensor of {tensor.dtype}, which is neither one byte wide nor a float")
    # A copy, since the subject may write to its buffer again.
    return np.array(tensor.cpu().numpy()).ravel()
