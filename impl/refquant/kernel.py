"""What a backend implements: kernels that accept or decline a request, and prepare its launch."""

from __future__ import annotations

import abc
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

import torch
from torch import Tensor

from refquant.recipe import Recipe, Shape, matrix_shape

MAX_ALIGNMENT = 16

# (codes, scales, amax, column codes, column scales): new contiguous tensors, shaped by the recipe.
# amax is float32 (1,), for NVFP4 only. The column outputs are those of the transposed matrix and
# None unless requested; a per-tensor recipe returns its one `scales` tensor in both places.
Outputs: TypeAlias = tuple[Tensor, Tensor, Tensor | None, Tensor | None, Tensor | None]

# launch(x, given, history). `given` is float32 (1,): the scale of delayed scaling, or NVFP4's amax
# if `request.amax_given`; no output may alias it. Delayed scaling folds x's amax into history[0].
QuantizeLaunch: TypeAlias = Callable[[Tensor, Tensor | None, Tensor | None], Outputs]

# launch(codes, scales, amax), all contiguous, returns a new tensor of `request.shape` and dtype.
DequantizeLaunch: TypeAlias = Callable[[Tensor, Tensor, Tensor | None], Tensor]


@dataclass(frozen=True)
class Request:
    """All that a launch may depend on, apart from the data and the stream."""

    operation: Literal["quantize", "dequantize"]
    recipe: Recipe
    shape: Shape
    dtype: torch.dtype  # Of the high-precision side.
    device: torch.device
    strides: tuple[int, int]  # Of that side as a matrix, in elements.
    alignment: int  # Of x or the codes, in bytes: a power of two up to MAX_ALIGNMENT.
    columnwise: bool = False
    amax_given: bool = False

    @property
    def rows(self) -> int:
        return matrix_shape(self.shape)[0]

    @property
    def columns(self) -> int:
        return matrix_shape(self.shape)[1]

    @property
    def contiguous(self) -> bool:
        return self.strides == (self.columns, 1)


class Kernel(abc.ABC):
    """One way to serve requests. All kernels give the same bytes.

    NaN encodes as 0x7F in both FP8 formats. A block whose scale is NaN has codes of zero. Padding,
    in scales or in the last nibble of a row, is zero. Empty tensors are never prepared, so a
    kernel need not decline them.
    """

    name: str

    @abc.abstractmethod
    def reject_reason(self, request: Request) -> str | None:
        """Why this kernel cannot serve the request, or None if it can."""

    @abc.abstractmethod
    def priority(self, request: Request) -> int:
        """Higher is tried first. Plain torch is 0."""

    @abc.abstractmethod
    def prepare_quantize(self, request: Request) -> QuantizeLaunch:
        """Do once whatever does not depend on the data. Compile through `cache.compiled`."""

    @abc.abstractmethod
    def prepare_dequantize(self, request: Request) -> DequantizeLaunch:
        """The same for the way back."""
