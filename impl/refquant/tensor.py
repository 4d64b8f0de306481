"""QuantizedTensor: codes and scales that stand in for a high-precision tensor."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

from refquant import executor, ops, tensor_parts
from refquant._torch_internals import Operator, make_wrapper_subclass
from refquant.dtype import DType
from refquant.granularity import Shape
from refquant.kernel import MAX_ALIGNMENT, Outputs
from refquant.recipe import Recipe
from refquant.tensor_fallback import Encoded, dispatch

# What runs in place of an operator whose first argument is quantized. tensor_ops.py fills it.
QUANTIZED_OPS: dict[Operator, Callable[..., Any]] = {}

_PARTS = ("codes", "scales", "amax", "zero_points", "columnwise")
_NO_MEMORY = "a QuantizedTensor has no memory of its own to share; pass its dequantize() or codes"


def _without_base(method: Callable[..., Tensor]) -> Any:
    """Wrap a view method so that it returns a detached view where no gradient is needed.

    Dynamo cannot give dynamic shapes to a subclass that autograd tracks as a view. A detached view
    still shares the storage and the version counter.
    """

    def reshape(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        view = method(self, *args, **kwargs)
        return view if view is self or view.requires_grad else view.detach()

    return reshape


class _Quantizer(Protocol):
    _backend: str

    def _recipe_for(self, dimensions: int, stacked: bool) -> str: ...


class QuantizedTensor(Encoded):
    """What a quantizer returns. It has the input's shape and dtype, and holds:

    codes: row-major bytes; four-bit codes two a byte, the even element in the low nibble.
    scales: the dequantizing scales: bytes for MX and NVFP4, else float32.
    zero_points: int8, one for each scale of an asymmetric integer recipe, else None.
    amax: NVFP4's tensor amax, else None. It hides the method: use `torch.amax(t)`.
    columnwise: the quantization of the transposed matrix if it was asked for, else None.

    Operations that have no quantized form see the dequantized values.
    """

    codes: Tensor
    scales: Tensor
    amax: Tensor | None = None  # type: ignore[assignment]
    zero_points: Tensor | None = None
    columnwise: QuantizedTensor | None = None
    _recipe: str
    _backend: str

    view = _without_base(Tensor.view)
    reshape = _without_base(Tensor.reshape)
    flatten = _without_base(Tensor.flatten)

    def __new__(cls, *args: object, **kwargs: object) -> QuantizedTensor:
        raise TypeError("call a quantizer, such as refquant.MXQuantizer, to make a QuantizedTensor")

    @staticmethod
    def from_parts(
        quantizer: _Quantizer,
        codes: Tensor,
        scales: Tensor,
        *,
        shape: Sequence[int] | None = None,
        dtype: torch.dtype = torch.float32,
        amax: Tensor | float | None = None,
        zero_points: Tensor | None = None,
        stacked: bool = False,
    ) -> QuantizedTensor:
        """The tensor that these codes and scales stand for, under the quantizer's recipe.

        It shares the memory of each part that is already stored as the quantizer would store it.
        """
        if not hasattr(quantizer, "_recipe_for") or not isinstance(codes, Tensor):
            raise TypeError(
                "from_parts takes a refquant quantizer, then tensors of codes and scales"
            )
        executor.require_input_dtype(dtype)
        text = quantizer._recipe_for(codes.ndim if shape is None else len(shape), stacked)
        recipe = Recipe.from_text(text)
        shape = tensor_parts.shape_of(codes, recipe) if shape is None else tuple(shape)
        given = {"codes": codes, "scales": scales, "amax": amax, "zero_points": zero_points}
        parts = tensor_parts.conform(recipe, shape, given)
        return QuantizedTensor.__tensor_unflatten__(parts, (text, quantizer._backend, dtype), shape)

    @property
    def element_dtype(self) -> DType:
        return Recipe.from_text(self._recipe).element

    def dequantize(self, dtype: torch.dtype | None = None) -> Tensor:
        """A plain tensor, in `self.dtype` by default. The gradient passes straight through."""
        if dtype is None:
            dtype = self.dtype
        elif dtype is torch.float64:  # Every recipe's values are float32.
            return self.dequantize(torch.float32).double()
        if self.requires_grad and torch.is_grad_enabled():
            result: Tensor = _Dequantize.apply(self, dtype)  # type: ignore[no-untyped-call]
            return result
        return self._dequantized(dtype)

    def quantize_(self, source: Tensor) -> QuantizedTensor:
        """Quantize `source` into this tensor's storage, by this tensor's recipe."""
        self.copy_(source)
        return self

    def _dequantized(self, dtype: torch.dtype) -> Tensor:
        codes, recipe, backend = self.codes, self._recipe, self._backend
        third = self._third()
        if not ops.is_eager(codes):
            run: Callable[..., Tensor] = torch.ops.refquant.dequantize.default
            return run(codes, self.scales, third, recipe, backend, self.shape, dtype)
        device, offset = codes.device, codes.data_ptr() % MAX_ALIGNMENT
        launch = executor.dequantize_launch(backend, recipe, self.shape, dtype, device, offset)
        return launch(codes, self.scales, third)

    def _requantize(self, values: Tensor, *, keep_scale: bool) -> None:
        QUANTIZED_OPS[torch.ops.aten.copy_.default](self, values, keep_scale=keep_scale)

    def _alias(self) -> QuantizedTensor:
        return self._map(Tensor.detach)

    def _third(self) -> Tensor | None:
        """What dequantizing needs beside codes and scales."""
        return self.zero_points if self.amax is None else self.amax

    def _parts(self) -> dict[str, Tensor]:
        return {name: part for name in _PARTS if (part := getattr(self, name)) is not None}

    def _replace(
        self,
        parts: dict[str, Any],
        shape: Sequence[int] | None = None,
        dtype: torch.dtype | None = None,
    ) -> QuantizedTensor:
        """A tensor of the same recipe with other parts."""
        moved = parts["codes"].device.type != self.device.type
        context = self._recipe, "auto" if moved else self._backend, dtype or self.dtype
        return self.__tensor_unflatten__(parts, context, self.shape if shape is None else shape)

    def _map(
        self, function: Callable[[Tensor], Tensor], dtype: torch.dtype | None = None
    ) -> QuantizedTensor:
        parts = {
            name: part._map(function, dtype) if isinstance(part, type(self)) else function(part)
            for name, part in self._parts().items()
        }
        return self._replace(parts, dtype=dtype)

    def __tensor_flatten__(self) -> tuple[list[str], tuple[str, str, torch.dtype]]:
        return list(self._parts()), (self._recipe, self._backend, self.dtype)

    @staticmethod
    def __tensor_unflatten__(
        parts: dict[str, Any],
        context: tuple[str, str, torch.dtype],
        outer_size: Sequence[int],
        outer_stride: Sequence[int] | None = None,
    ) -> QuantizedTensor:
        recipe, backend, dtype = context
        if outer_stride is not None and not _is_symbolic(outer_size):
            outer_stride = None  # It is always contiguous, and torch 2.11 passes sizes for strides.
        tensor: QuantizedTensor = make_wrapper_subclass(
            QuantizedTensor, outer_size, outer_stride, dtype=dtype, device=parts["codes"].device
        )
        vars(tensor).update(parts, _recipe=recipe, _backend=backend)
        columns = tensor.columnwise
        if columns is not None and _is_symbolic(outer_size) and not _is_symbolic(columns.shape):
            # Dynamo keeps a nested tensor's sizes from the first example, and does not guard them.
            transposed = Recipe.from_text(recipe).transposed(outer_size)
            tensor.columnwise = columns._replace(columns._parts(), transposed)
        return tensor

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, func: Operator, types: object, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        quantized = QUANTIZED_OPS.get(func) if args and isinstance(args[0], cls) else None
        return dispatch(func, args, kwargs or {}, quantized)

    def __repr__(self, *, tensor_contents: Any = None) -> str:  # type: ignore[override]
        # No values: they may be fake, and reading real ones would wait for the GPU.
        details = [
            str(Recipe.from_text(self._recipe)),
            f"shape={tuple(self.shape)}",
            f"dtype={self.dtype}",
            f"device='{self.device}'",
        ]
        if self.columnwise is not None:
            details.append("columnwise=True")
        if self.requires_grad:
            details.append("requires_grad=True")
        return f"QuantizedTensor({', '.join(details)})"

    # The inherited versions of these methods would act on a temporary or on the empty storage.

    def __setitem__(self, index: Any, value: Any) -> None:
        values = self.dequantize()
        values[index] = value
        self.copy_(values)

    def _set_data(self, source: Tensor) -> None:
        if not isinstance(source, QuantizedTensor):
            raise TypeError(
                f"a QuantizedTensor cannot turn into a plain {source.dtype} tensor in place; use "
                "quantize_() to store values, or replace it with its dequantize()"
            )
        Tensor.data.__set__(self, source)  # type: ignore[attr-defined]
        vars(self).update(
            {name: getattr(source, name) for name in (*_PARTS, "_recipe", "_backend")}
        )

    data = property(Tensor.data.__get__, _set_data)  # type: ignore[attr-defined]

    def share_memory_(self) -> QuantizedTensor:
        for part in self._parts().values():
            part.share_memory_()  # type: ignore[no-untyped-call]
        return self

    def tolist(self) -> Any:
        return self._dequantized(self.dtype).tolist()

    def numpy(self, *, force: bool = False) -> Any:
        return self.dequantize().numpy(force=force)

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec and not self.ndim else format(repr(self), spec)

    def storage(self) -> Any:
        # safetensors ends up here when it looks for the bytes to write.
        raise RuntimeError(f"{_NO_MEMORY}. To write safetensors, use refquant.save_safetensors")

    def __dlpack__(self, *args: Any, **kwargs: Any) -> Any:
        raise BufferError(_NO_MEMORY)

    @property
    def __cuda_array_interface__(self) -> Any:
        raise AttributeError(_NO_MEMORY)


def _is_symbolic(shape: Sequence[object]) -> bool:
    return any(isinstance(size, torch.SymInt) for size in shape)


def wrap(
    outputs: tuple[dict[str, Any], dict[str, Any] | None],
    shape: Shape,
    dtype: torch.dtype,
    device: torch.device,
    recipe: str,
    backend: str,
) -> QuantizedTensor:
    """Wrap a kernel's outputs in a tensor. For speed, it takes over their dicts without copying."""
    parts, column_parts = outputs
    # Keywords are slower to parse. The Nones are strides, offset and memory format.
    tensor: QuantizedTensor = make_wrapper_subclass(
        QuantizedTensor, shape, None, None, None, dtype, torch.strided, device
    )
    parts["_recipe"], parts["_backend"] = recipe, backend
    tensor.__dict__ = parts
    if column_parts is not None:
        size = (
            (shape[1], shape[0]) if len(shape) == 2 else Recipe.from_text(recipe).transposed(shape)
        )
        parts["columnwise"] = transposed = make_wrapper_subclass(
            QuantizedTensor, size, None, None, None, dtype, torch.strided, device
        )
        column_parts["_recipe"], column_parts["_backend"] = recipe, backend
        transposed.__dict__ = column_parts
    return tensor


class _Quantize(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, outputs: Outputs, recipe: str, backend: str
    ) -> QuantizedTensor:
        return wrap(outputs, x.shape, x.dtype, x.device, recipe, backend)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None, None]:
        return gradients[0], None, None, None


class _Dequantize(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: QuantizedTensor, dtype: torch.dtype) -> Tensor:
        return tensor._dequantized(dtype)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return gradients[0], None


def quantize_tensor(
    x: Tensor, given: Tensor | None, recipe: str, backend: str, columnwise: bool
) -> list[Tensor]:
    """Quantize differentiably and traceably.

    Returns the tensor, then any amax from `ops.quantize`.
    """
    values = x._dequantized(x.dtype) if isinstance(x, QuantizedTensor) else x.detach()
    outputs, seen = ops.quantize(values, given, recipe, backend, columnwise)
    return [_Quantize.apply(x, outputs, recipe, backend), *seen]  # type: ignore[no-untyped-call]


def _wrap_parts(
    parts: list[Tensor], recipe: str, backend: str, shape: Shape, dtype: torch.dtype
) -> QuantizedTensor:
    named = dict(zip(Recipe.from_text(recipe).outputs, parts, strict=False))
    return wrap((named, None), shape, dtype, parts[0].device, recipe, backend)


# To Dynamo each is one operator, so it never traces the making of a tensor subclass.
ops.LIBRARY.define(
    "quantize_tensor(Tensor x, Tensor? given, str recipe, str backend, bool columnwise) -> Tensor[]"
)
ops.LIBRARY.impl("quantize_tensor", quantize_tensor, "CompositeImplicitAutograd")
ops.LIBRARY.define(
    "wrap(Tensor[] parts, str recipe, str backend, SymInt[] shape, ScalarType dtype) -> Tensor"
)
ops.LIBRARY.impl("wrap", _wrap_parts, "CompositeImplicitAutograd")
