"""Chooses a kernel for each request, and keeps its launch in the cache."""

from __future__ import annotations

import functools
import math
import warnings
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any, TypeVar

import torch
from torch import Tensor

from refquant import backends, producers, stacks
from refquant.cache import cached_launches
from refquant.formats import INPUT_DTYPES
from refquant.granularity import Shape, matrix_shape
from refquant.kernel import (
    MAX_ALIGNMENT,
    BuildError,
    DequantizeLaunch,
    FusedLaunch,
    Kernel,
    Outputs,
    Producer,
    QuantizeLaunch,
    Request,
)
from refquant.recipe import Recipe

T = TypeVar("T")


class NoKernelError(ValueError):
    """The named backend declined a request."""


class Explanation(str):
    """A report of which kernel takes a request: its name is `kernel`, the rest are in `reasons`."""

    kernel: str | None
    reasons: dict[str, str]

    def __repr__(self) -> str:
        return str(self)


def select(
    request: Request, backend: str, unbuilt: Mapping[str, str] | None = None
) -> tuple[Kernel | None, Explanation]:
    """The first kernel of `backend` to accept, by priority, and why each other one did not run."""
    require_input_dtype(request.dtype)
    candidates = [(name, kernel) for name in backends.BACKENDS for kernel in backends.kernels(name)]
    candidates.sort(key=lambda candidate: -candidate[1].priority(request))
    chosen: Kernel | None = None
    reasons = {}
    for name, kernel in candidates:
        if reason := kernel.recipe_reason(request.recipe) or kernel.reject_reason(request):
            reasons[kernel.name] = f"declined: {reason}"
        elif unbuilt and kernel.name in unbuilt:
            reasons[kernel.name] = unbuilt[kernel.name]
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


def _prepare(request: Request, backend: str, prepare: Callable[[Kernel], T]) -> T:
    """Prepare the first kernel that accepts. Under "auto", try the next if it fails to compile."""
    unbuilt: dict[str, str] = {}
    while True:
        kernel, explanation = select(request, backend, unbuilt)
        if kernel is None:
            message = f"backend={backend!r} cannot {explanation}"
            if backend != "auto":
                message += "\nUse backend='auto' to take the best kernel that accepts."
            raise NoKernelError(message)
        try:
            return prepare(kernel if math.prod(request.shape) else backends.kernels("torch")[0])
        except BuildError as error:
            if backend != "auto":
                raise
            unbuilt[kernel.name] = str(error)
            warnings.warn(f"refquant uses another backend, as {error}", stacklevel=1)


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
    """The request that a kernel sees. If the input is not a strided matrix, it describes a copy."""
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
def quantize_launch(backend: str, recipe: str, columnwise: bool, *rest: Any) -> QuantizeLaunch:
    """The cached launch for a request.

    It takes `quantize_request`'s arguments, to keep hits cheap.
    """
    request = quantize_request(recipe, columnwise, *rest)
    if request.recipe.stacked:
        require_input_dtype(request.dtype)
        alone = functools.partial(quantize, backend, request.recipe.alone.text, columnwise)
        return functools.partial(stacks.quantize, request.recipe, columnwise, alone)
    launch = _prepare(request, backend, lambda kernel: kernel.prepare_quantize(request))
    if request.copied:
        return lambda x, given, history: launch(x.contiguous(), given, history)
    return launch


def quantize(
    backend: str,
    recipe: str,
    columnwise: bool,
    x: Tensor,
    given: Tensor | None,
    history: Tensor | None,
) -> Outputs:
    layout = x.shape, x.stride(), x.dtype, x.device, x.data_ptr() % MAX_ALIGNMENT
    launch = quantize_launch(backend, recipe, columnwise, given is not None, *layout)
    return launch(x, given, history)


@cached_launches
def _fused_launch(
    backend: str, recipe: str, name: Any, eps: float, weight: Any, residual: Any, *layout: Any
) -> tuple[FusedLaunch, Shape]:
    shape, _, dtype, device, _ = layout
    produced = producers.output_shape(name, (shape, dtype, device), weight, residual)
    producer = Producer(name, eps, weight and weight[1], residual is not None)
    request = quantize_request(recipe, False, False, *layout)
    request = request._replace(shape=produced, producer=producer)
    if request.copied:  # The copy is aligned, but the other operands need not be.
        request = request._replace(alignment=math.gcd(layout[-1], MAX_ALIGNMENT))
    launch = _prepare(request, backend, lambda kernel: kernel.prepare_fused(request))
    if request.copied:
        return lambda x, *rest: launch(x.contiguous(), *rest), produced
    return launch, produced


def fuse(
    backend: str,
    recipe: str,
    name: str,
    eps: float,
    x: Tensor,
    given: Tensor | None,
    history: Tensor | None,
    weight: Tensor | None,
    residual: Tensor | None,
) -> tuple[Outputs, Shape]:
    """Quantize a producer's output. Returns the parts and the shape of that output."""
    addresses, total = x.data_ptr(), residual
    if weight is not None:
        weight = weight.contiguous()
        addresses |= weight.data_ptr()
    if residual is not None:
        total = residual.contiguous()
        addresses |= total.data_ptr()
    operands = producers.describe(weight), producers.describe(residual)
    layout = x.shape, x.stride(), x.dtype, x.device, addresses % MAX_ALIGNMENT
    launch, shape = _fused_launch(backend, recipe, name, eps, *operands, *layout)
    outputs = launch(x, given, history, weight, total)
    if residual is not None:
        if total is residual:
            torch.autograd.graph.increment_version(residual)
        elif total is not None:
            residual.copy_(total)
    return outputs, shape


@cached_launches
def dequantize_launch(
    backend: str, recipe: str, shape: Shape, dtype: torch.dtype, device: torch.device, offset: int
) -> DequantizeLaunch:
    parsed, strides = Recipe.from_text(recipe), (matrix_shape(shape)[1], 1)
    if parsed.stacked:
        require_input_dtype(dtype)
        alone = functools.partial(dequantize, backend, parsed.alone.text, dtype)
        return functools.partial(stacks.dequantize, parsed, shape, dtype, alone)
    alignment = math.gcd(offset, MAX_ALIGNMENT)
    request = Request("dequantize", parsed, shape, dtype, device, strides, alignment)
    return _prepare(request, backend, lambda kernel: kernel.prepare_dequantize(request))


def dequantize(
    backend: str,
    recipe: str,
    dtype: torch.dtype,
    shape: Shape,
    codes: Tensor,
    scales: Tensor,
    third: Tensor | None,
) -> Tensor:
    offset = codes.data_ptr() % MAX_ALIGNMENT
    launch = dequantize_launch(backend, recipe, shape, dtype, codes.device, offset)
    return launch(codes, scales, third)
