"""Chooses a kernel for each request, and keeps its launch in the cache."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import Any

import torch

from refquant import backends
from refquant.cache import cached_launches
from refquant.formats import INPUT_DTYPES
from refquant.granularity import Shape, matrix_shape
from refquant.kernel import MAX_ALIGNMENT, DequantizeLaunch, Kernel, QuantizeLaunch, Request
from refquant.recipe import Recipe


class NoKernelError(ValueError):
    """The named backend declined a request."""


class Explanation(str):
    """A report of which kernel takes a request: its name is `kernel`, the rest are in `reasons`."""

    kernel: str | None
    reasons: dict[str, str]

    def __repr__(self) -> str:
        return str(self)


def select(request: Request, backend: str) -> tuple[Kernel | None, Explanation]:
    """The first kernel of `backend` to accept, by priority, and why each other one did not run."""
    require_input_dtype(request.dtype)
    candidates = [(name, kernel) for name in backends.BACKENDS for kernel in backends.kernels(name)]
    candidates.sort(key=lambda candidate: -candidate[1].priority(request))
    chosen: Kernel | None = None
    reasons = {}
    for name, kernel in candidates:
        if reason := kernel.recipe_reason(request.recipe) or kernel.reject_reason(request):
            reasons[kernel.name] = f"declined: {reason}"
        elif backend not in ("auto", name):
            reasons[kernel.name] = f"accepts, but backend={backend!r} was asked for"
        elif chosen is not None:
            reasons[kernel.name] = f"accepts, but {chosen.name} comes first"
        else:
            chosen = kernel
    lines = [
        f"{request.operation} {request.dtype} {list(request.shape)} on {request.device} "
        f"with {request.recipe}",
        f"  {chosen.name}: runs" if chosen else "  no kernel can run",
        *(f"  {name}: {reason}" for name, reason in reasons.items()),
    ]
    explanation = Explanation("\n".join(lines))
    explanation.kernel, explanation.reasons = chosen.name if chosen else None, reasons
    return chosen, explanation


def _kernel_for(request: Request, backend: str) -> Kernel:
    kernel, explanation = select(request, backend)
    if kernel is None:
        message = f"backend={backend!r} cannot {explanation}"
        if backend != "auto":
            message += "\nUse backend='auto' to take the best kernel that accepts."
        raise NoKernelError(message)
    return kernel if math.prod(request.shape) else backends.kernels("torch")[0]


def require_input_dtype(dtype: torch.dtype) -> None:
    if dtype not in INPUT_DTYPES:
        raise TypeError(f"dtype must be one of {', '.join(map(str, INPUT_DTYPES))}; got {dtype!r}")


def _matrix_strides(shape: Shape, strides: Shape) -> tuple[int, int] | None:
    """The strides with leading dimensions flattened, or None where that takes a copy."""
    columns = matrix_shape(shape)[1]
    column_stride = strides[-1] if columns > 1 else 1
    leading = [pair for pair in zip(shape[:-1], strides[:-1], strict=True) if pair[0] > 1]
    for (_, outer), (size, inner) in pairwise(leading):
        if outer != size * inner:
            return None
    return leading[-1][1] if leading else columns * column_stride, column_stride


def quantize_request(recipe: str, columnwise: bool, given: bool, *layout: Any) -> Request:
    """The request that a kernel sees, which is for a copy if the input is not a strided matrix."""
    shape, strides, dtype, device, offset = layout
    parsed, matrix = Recipe.from_text(recipe), _matrix_strides(shape, strides)
    return Request(
        "quantize",
        parsed,
        tuple(shape),
        dtype,
        device,
        strides=matrix or (shape[-1], 1),
        alignment=math.gcd(offset, MAX_ALIGNMENT) if matrix else MAX_ALIGNMENT,
        columnwise=columnwise,
        amax_given=given and "amax" in parsed.outputs,
        copied=matrix is None,
    )


@cached_launches
def quantize_launch(backend: str, *arguments: Any) -> QuantizeLaunch:
    """The launch for `quantize_request(*arguments)`, which a cache hit need not build."""
    request = quantize_request(*arguments)
    launch = _kernel_for(request, backend).prepare_quantize(request)
    if request.copied:
        return lambda x, given, history: launch(x.contiguous(), given, history)
    return launch


@cached_launches
def dequantize_launch(
    backend: str, recipe: str, shape: Shape, dtype: torch.dtype, device: torch.device, offset: int
) -> DequantizeLaunch:
    parsed, strides = Recipe.from_text(recipe), (matrix_shape(shape)[1], 1)
    alignment = math.gcd(offset, MAX_ALIGNMENT)
    request = Request("dequantize", parsed, shape, dtype, device, strides, alignment)
    return _kernel_for(request, backend).prepare_dequantize(request)
