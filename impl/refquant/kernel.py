"""What a backend implements: kernels that accept or decline a request, and prepare its launch."""

from __future__ import annotations

import abc
from collections.abc import Callable, Collection, Mapping
from typing import Literal, NamedTuple, TypeAlias

import torch
from torch import Tensor

from refquant.dtype import DType
from refquant.granularity import Granularity, Shape, matrix_shape
from refquant.recipe import Recipe

MAX_ALIGNMENT = 16

# New tensors by name, as in `Recipe.output_specs`: those of the matrix, and those of its transpose
# if requested. The two share the amax or the per-tensor scale.
Outputs: TypeAlias = tuple[dict[str, Tensor], dict[str, Tensor] | None]

# launch(x, given, history). `given` is float32 (1,): the scale of the "given" or "fixed" rule, or
# the amax if `request.amax_given`; no output may alias it. The "given" rule folds x's amax into
# history[0].
QuantizeLaunch: TypeAlias = Callable[[Tensor, Tensor | None, Tensor | None], Outputs]

# launch(x, given, history, weight, residual): the same for what `request.producer` makes of x. The
# last two are contiguous, or None.
FusedLaunch: TypeAlias = Callable[
    [Tensor, Tensor | None, Tensor | None, Tensor | None, Tensor | None], Outputs
]

# launch(codes, scales, third) returns a new tensor of `request.shape` and dtype. The parts lie as
# in `Recipe.output_specs`; the third is the amax, the zero points or None.
DequantizeLaunch: TypeAlias = Callable[[Tensor, Tensor, Tensor | None], Tensor]


class BuildError(RuntimeError):
    """A kernel that accepted a request could not be compiled on this machine."""


class Producer(NamedTuple):
    """What is computed from the input, in float32, and rounded to its dtype to be quantized."""

    name: Literal["rms_norm", "silu_mul"]
    eps: float = 0.0
    weight_dtype: torch.dtype | None = None
    residual: bool = False


class Request(NamedTuple):
    """All that a launch may depend on, apart from the data and the stream."""

    operation: Literal["quantize", "dequantize"]
    recipe: Recipe
    shape: Shape  # Of what is quantized: `silu_mul` reads rows of twice the width.
    dtype: torch.dtype  # Of the high-precision side.
    device: torch.device
    strides: tuple[int, int]  # Of that side as a matrix, in elements.
    alignment: int  # Of all inputs, in bytes: a power of two up to MAX_ALIGNMENT.
    columnwise: bool = False
    amax_given: bool = False
    copied: bool = False  # The input is no strided matrix, so the kernel gets a contiguous copy.
    producer: Producer | None = None

    @property
    def rows(self) -> int:
        return matrix_shape(self.shape)[0]

    @property
    def columns(self) -> int:
        return matrix_shape(self.shape)[1]


class Support(NamedTuple):
    """The values that these fields of a recipe may have."""

    element: Collection[DType]
    scale_type: Collection[DType]
    granularity: Collection[Granularity] | None  # None is any.
    scale_layout: Collection[str] = ("linear",)
    rounding: Collection[str] = ("nearest_even",)
    outputs: Collection[tuple[str, ...]] = (("codes", "scales"),)


class Kernel(abc.ABC):
    """One implementation of the recipes.

    All kernels give the same bytes, except that a producer's last bit may differ. NaN encodes as
    0x7F in both FP8 formats. A block whose scale is NaN has codes of zero. Padding, in scales or in
    the last nibble of a row, is zero. Kernels never get empty tensors.
    """

    name: str
    supports: Mapping[str, Support]  # By the kind of scale rule.

    def recipe_reason(self, recipe: Recipe) -> str | None:
        """Why this kernel does not support the recipe, or None if it does."""
        kind = recipe.rule.kind
        if kind not in self.supports:
            return f"it lacks the scale rule {kind!r}"
        for name, valid in self.supports[kind]._asdict().items():
            if valid is not None and (value := getattr(recipe, name)) not in valid:
                shown = value.name if isinstance(value, DType) else value
                return f"it lacks the {name.replace('_', ' ')} {shown} for the scale rule {kind!r}"
        return None

    def reject_reason(self, request: Request) -> str | None:
        """Why it cannot serve this request for a recipe that it runs, or None if it can."""
        return None

    def priority(self, request: Request) -> int:
        """Higher is tried first. Plain torch is 0."""
        return 0

    @abc.abstractmethod
    def prepare_quantize(self, request: Request) -> QuantizeLaunch:
        """Do once whatever does not depend on the data. Compile through `cache.compiled`."""

    @abc.abstractmethod
    def prepare_fused(self, request: Request) -> FusedLaunch:
        """Like `prepare_quantize`, for a request with a producer. Its recipe is `row_by_row`."""

    @abc.abstractmethod
    def prepare_dequantize(self, request: Request) -> DequantizeLaunch:
        """Like `prepare_quantize`, for dequantizing."""
