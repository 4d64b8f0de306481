"""Chooses a kernel for each request, and runs it through the cache."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from refquant import backends
from refquant.cache import cached_launches
from refquant.formats import INPUT_DTYPES
from refquant.kernel import (
    MAX_ALIGNMENT,
    DequantizeLaunch,
    Kernel,
    Outputs,
    QuantizeLaunch,
    Request,
)
from refquant.recipe import Recipe, Shape, matrix_shape


class NoKernelError(ValueError):
    """The named backend declined a request."""


class Explanation(str):
    """A report of which kernel takes a request: its name is `kernel`, the rest are in `reasons`."""

    kernel: str | None
    reasons: dict[str, str]

    def __repr__(self) -> str:
        return str(self)


@dataclass(frozen=True)
class Selection:
    request: Request
    kernel: Kernel | None
    reasons: dict[str, str]

    def explain(self) -> Explanation:
        request = self.request
        lines = [
            f"{request.operation} {request.dtype} {list(request.shape)} on {request.device} "
            f"with {request.recipe}",
            f"  {self.kernel.name}: runs" if self.kernel else "  no kernel can run",
            *(f"  {name}: {reason}" for name, reason in self.reasons.items()),
        ]
        text = Explanation("\n".join(lines))
        text.kernel = self.kernel.name if self.kernel else None
        text.reasons = self.reasons
        return text


def select(request: Request, backend: str) -> Selection:
    """The first kernel of `backend` to accept, by priority, and why each other one did not run."""
    candidates = [(name, kernel) for name in backends.BACKENDS for kernel in backends.kernels(name)]
    candidates.sort(key=lambda candidate: -candidate[1].priority(request))
    chosen: Kernel | None = None
    reasons = {}
    for name, kernel in candidates:
        if (reason := kernel.reject_reason(request)) is not None:
            reasons[kernel.name] = f"declined: {reason}"
        elif backend not in ("auto", name):
            reasons[kernel.name] = f"accepts, but backend={backend!r} was asked for"
        elif chosen is not None:
            reasons[kernel.name] = f"accepts, but {chosen.name} comes first"
        else:
            chosen = kernel
    return Selection(request, chosen, reasons)


def _kernel_for(request: Request, backend: str) -> Kernel:
    selection = select(request, backend)
    if selection.kernel is None:
        raise NoKernelError(
            f"backend={backend!r} cannot {selection.explain()}\n"
            "Use backend='auto' to take the best kernel that accepts."
        )
    return selection.kernel if math.prod(request.shape) else backends.kernels("torch")[0]


def require_input_dtype(dtype: torch.dtype) -> None:
    if dtype not in INPUT_DTYPES:
        raise TypeError(f"dtype must be one of {', '.join(map(str, INPUT_DTYPES))}; got {dtype!r}")


def _matrix_strides(shape: Shape, strides: Shape) -> tuple[int, int] | None:
    """The strides with leading dimensions flattened, or None where that takes a copy."""
    columns = matrix_shape(shape)[1]
    column_stride = strides[-1] if columns > 1 else 1
    leading = [pair for pair in zip(shape[:-1], strides[:-1], strict=True) if pair[0] > 1]
    for (_, outer), (size, inner) in zip(leading, leading[1:], strict=False):  # noqa: RUF007
        if outer != size * inner:
            return None
    return leading[-1][1] if leading else columns * column_stride, column_stride


def _alignment(offset: int) -> int:
    return math.gcd(offset, MAX_ALIGNMENT)


def quantize_request(
    recipe: str,
    columnwise: bool,
    given: bool,
    shape: Shape,
    strides: Shape,
    dtype: torch.dtype,
    device: torch.device,
    offset: int,
) -> Request:
    """The request that a kernel sees, which is for a copy if the input is not a strided matrix."""
    require_input_dtype(dtype)
    parsed = Recipe.from_text(recipe)
    matrix = _matrix_strides(shape, strides)
    return Request(
        "quantize",
        parsed,
        tuple(shape),
        dtype,
        device,
        strides=matrix or (shape[-1], 1),
        alignment=_alignment(offset if matrix else 0),
        columnwise=columnwise,
        amax_given=given and parsed.scaling == "nvfp4",
    )


@cached_launches
def quantize_launch(
    recipe: str,
    backend: str,
    columnwise: bool,
    given: bool,
    shape: Shape,
    strides: Shape,
    dtype: torch.dtype,
    device: torch.device,
    offset: int,
) -> QuantizeLaunch:
    request = quantize_request(recipe, columnwise, given, shape, strides, dtype, device, offset)
    launch = _kernel_for(request, backend).prepare_quantize(request)
    if _matrix_strides(shape, strides) is None:
        return lambda x, given, history: launch(x.contiguous(), given, history)
    return launch


@cached_launches
def _dequantize_launch(
    recipe: str, backend: str, shape: Shape, dtype: torch.dtype, device: torch.device, offset: int
) -> DequantizeLaunch:
    require_input_dtype(dtype)
    strides = (matrix_shape(shape)[1], 1)
    request = Request(
        "dequantize", Recipe.from_text(recipe), shape, dtype, device, strides, _alignment(offset)
    )
    return _kernel_for(request, backend).prepare_dequantize(request)


def quantize(
    x: Tensor,
    given: Tensor | None,
    history: Tensor | None,
    recipe: str,
    backend: str,
    columnwise: bool,
) -> Outputs:
    """Run a recipe, named by its text, on a plain tensor."""
    launch = quantize_launch(
        recipe,
        backend,
        columnwise,
        given is not None,
        x.shape,
        x.stride(),
        x.dtype,
        x.device,
        x.data_ptr() % MAX_ALIGNMENT,
    )
    return launch(x, given, history)


def dequantize(
    codes: Tensor,
    scales: Tensor,
    amax: Tensor | None,
    recipe: str,
    backend: str,
    shape: Shape,
    dtype: torch.dtype,
) -> Tensor:
    offset = codes.data_ptr() % MAX_ALIGNMENT
    launch = _dequantize_launch(recipe, backend, shape, dtype, codes.device, offset)
    return launch(codes, scales, amax)
