"""Operators that have no quantized form: they run on dequantized values, and writes go back."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import Tensor

from refquant import ops, tensor_collectives
from refquant._torch_internals import (
    Operator,
    correct_aliasing,
    make_subclass,
    make_wrapper_subclass,
    never_compiled,
    no_torch_function,
    tree_map_only,
    version_of,
    written_arguments,
)

# A write counter for each storage of codes that has had a view taken of it.
_writes: weakref.WeakKeyDictionary[torch.UntypedStorage, int] = weakref.WeakKeyDictionary()


def _on_a_copy(name: str) -> Any:
    """Wrap a method that writes to a tensor's memory without going through the dispatcher."""

    def write(self: Any, *args: Any) -> Tensor:
        values, *others = tree_map_only(_SUBCLASSES, lambda t: t.dequantize(), (self, *args))
        return cast(Tensor, self.copy_(getattr(values, name)(*others)))

    return write


class Encoded(Tensor):
    """What this module needs of a QuantizedTensor."""

    codes: Tensor

    __torch_function__ = no_torch_function
    apply_, map_, map2_ = map(_on_a_copy, ("apply_", "map_", "map2_"))

    def _dequantized(self, dtype: torch.dtype) -> Tensor:
        raise NotImplementedError

    def _requantize(self, values: Tensor, *, keep_scale: bool) -> None:
        raise NotImplementedError

    def _alias(self) -> Encoded:
        raise NotImplementedError


def note_write(tensor: Encoded) -> None:
    """Count a write, so that views of the tensor dequantize it again."""
    if _writes and ops.is_eager(tensor.codes):
        storage = tensor.codes.untyped_storage()
        if storage in _writes:
            _writes[storage] += 1


def _writes_to(tensor: Encoded, view: Tensor) -> tuple[int, int]:
    """Our count, and autograd's, which alone sees the writes of a compiled function."""
    return _writes.setdefault(tensor.codes.untyped_storage(), 0), version_of(view)


@dataclass(eq=False)
class _Base:
    """A quantized tensor, and the dequantized copy that its views look into."""

    tensor: Encoded
    values: Tensor
    writes_seen: tuple[int, int] = (0, 0)

    def refresh(self, view: Tensor) -> None:
        if (writes := _writes_to(self.tensor, view)) != self.writes_seen:
            with torch.inference_mode():  # The copy may have been made in that mode.
                self.values.copy_(self.tensor._dequantized(self.tensor.dtype))
            self.writes_seen = writes


class DequantizedView(Tensor):
    """A slice or transpose of a QuantizedTensor.

    It sees that tensor's changes, and writes to it.
    """

    _plain: Tensor
    #: None once it has passed into or out of a compiled function. It is then a read-only copy.
    _of: _Base | None

    __torch_function__ = no_torch_function
    apply_, map_, map2_ = Encoded.apply_, Encoded.map_, Encoded.map2_

    def dequantize(self, dtype: torch.dtype | None = None) -> Tensor:
        """A plain copy."""
        return self.to(dtype or self.dtype, copy=True)

    def _current(self) -> Tensor:
        if self._of is None:
            return self._plain
        if not ops.is_eager(self._plain):  # A trace cannot count writes.
            return self._into(self._of.tensor._dequantized(self._of.tensor.dtype))
        self._of.refresh(self)
        return self._plain

    def _into(self, values: Tensor) -> Tensor:
        """The same view of another dequantized copy."""
        if values.dtype != self.dtype:
            values = values.view(-1).view(self.dtype)
        return values.as_strided(self.shape, self.stride(), self.storage_offset())

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, func: Operator, types: object, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        return dispatch(func, args, kwargs or {})

    def __tensor_flatten__(self) -> tuple[list[str], None]:
        if ops.is_eager(self._plain):
            self._current()
        return ["_plain"], None

    @staticmethod
    def __tensor_unflatten__(parts: dict[str, Tensor], *layout: object) -> Tensor:
        return _view(parts["_plain"], None)

    # Methods that torch refuses, or implements differently, for a subclass.

    def __repr__(self, *, tensor_contents: Any = None) -> str:  # type: ignore[override]
        return repr(self._current())

    def __format__(self, spec: str) -> str:
        return format(self._current(), spec)

    def __reduce_ex__(self, protocol: Any) -> Any:
        copy: Any = self.__deepcopy__({})
        return copy.__reduce_ex__(protocol)

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        copy = self._current().clone().requires_grad_(self.requires_grad)
        is_parameter = isinstance(self, torch.nn.Parameter)
        return torch.nn.Parameter(copy, self.requires_grad) if is_parameter else copy

    def tolist(self) -> Any:
        return self._current().tolist()

    def numpy(self, *, force: bool = False) -> Any:
        return self.clone().numpy(force=force)

    def data_ptr(self) -> int:
        return self._current().data_ptr()

    def __dlpack__(self, *args: Any, **kwargs: Any) -> Any:
        return self.clone().__dlpack__(*args, **kwargs)


def _view(plain: Tensor, base: _Base | None) -> Tensor:
    size, stride, offset = plain.shape, plain.stride(), plain.storage_offset()
    if ops.is_eager(plain) and plain.numel() and not plain.is_meta:
        # Backed by real memory, which an extension's kernel may read. Dynamo rejects a subclass
        # that shares a storage object with an inner tensor, so this is a second object on the same
        # bytes.
        memory = plain.new_empty(0).set_(plain.untyped_storage()[:], offset, size, stride)
        view = make_subclass(DequantizedView, memory)
    else:
        view = make_wrapper_subclass(
            DequantizedView, size, stride, offset, dtype=plain.dtype, device=plain.device
        )
    vars(view).update(_plain=plain, _of=base)
    return cast(Tensor, view)


@never_compiled
def dispatch(func: Operator, args: Any, kwargs: dict[str, Any], quantized: Any = None) -> Any:
    """Run an operator. `quantized` is its form for a quantized first argument, if it has one."""
    inference = torch.is_inference_mode_enabled()
    # In inference mode, composite operators such as `reshape` and `to` arrive undecomposed.
    if inference and (result := func.decompose(*args, **kwargs)) is not NotImplemented:
        return result
    if torch.Tag.inplace_view in func.tags:
        return _change_layout(func, args, kwargs)
    if not func.is_view or not isinstance(args[0], Encoded | DequantizedView):
        return quantized(*args, **kwargs) if quantized else _run_dequantized(func, args, kwargs)
    # A view of a normal tensor must be a normal tensor, even in inference mode.
    normal_view = inference and not args[0].is_inference()
    with torch.inference_mode(False) if normal_view else contextlib.nullcontext():
        result = quantized(*args, **kwargs) if quantized else take_view(func, *args, **kwargs)
        if isinstance(result, Encoded):
            return correct_aliasing(func, args, kwargs, result)
        return result


def _change_layout(func: Operator, args: Any, kwargs: dict[str, Any]) -> Any:
    view = args[0]
    if not isinstance(view, DequantizedView) or func.overloadpacket not in _RESTRIDING:
        raise NotImplementedError(
            f"{func} would change a QuantizedTensor's layout in place; dequantize() it first"
        )
    func(view._plain, *args[1:], **kwargs)
    return correct_aliasing(func, args, kwargs, view)


def take_view(func: Operator, tensor: Any, *args: Any, **kwargs: Any) -> Any:
    if isinstance(tensor, DequantizedView):
        values, base = tensor._plain, tensor._of
    else:
        values = tensor._dequantized(tensor.dtype)
        if ops.is_eager(values):
            base = _Base(tensor._alias(), values, _writes_to(tensor, tensor))
        elif tensor.requires_grad and torch.is_grad_enabled():
            # A compiled backward takes no plain gradient for an output that is a subclass.
            return func(values, *args, **kwargs)
        else:
            base = _Base(tensor, values)
    result = func(values, *args, **kwargs)
    if isinstance(result, Tensor):
        return _view(result, base)
    return [_view(each, base) for each in result]


class _Copies:
    """Dequantized copies to write into. A tensor's views share one, so that no write is undone."""

    def __init__(self) -> None:
        self._copies: dict[Hashable, tuple[Encoded, Tensor]] = {}

    def of(self, target: Encoded | DequantizedView) -> Tensor:
        tensor = _base_tensor(target)
        storage = tensor.codes.untyped_storage() if ops.is_eager(tensor.codes) else tensor
        if (key := (id(storage), tensor.dtype)) not in self._copies:
            self._copies[key] = tensor, tensor._dequantized(tensor.dtype)
        values = self._copies[key][1]
        if isinstance(target, DequantizedView):
            return target._into(values)
        return values if values.shape == target.shape else values.view(target.shape)

    def store(self, *, keep_scale: bool) -> None:
        for tensor, values in self._copies.values():
            tensor._requantize(values, keep_scale=keep_scale)


def _run_dequantized(func: Operator, args: Any, kwargs: dict[str, Any]) -> Any:
    """Run on dequantized values, then requantize whatever the operator wrote to."""
    is_collective = tensor_collectives.is_collective(func)
    find_targets = tensor_collectives.outputs if is_collective else written_arguments
    copies, plain, written = _Copies(), dict[int, Tensor](), dict[int, Any]()

    def writable(target: Encoded | DequantizedView) -> None:
        values = plain[id(target)] = copies.of(target)
        written[id(values)] = target

    def readable(tensor: Encoded | DequantizedView) -> Tensor:
        if id(tensor) in plain:
            return plain[id(tensor)]
        if isinstance(tensor, DequantizedView):
            return tensor._current()
        return plain.setdefault(id(tensor), tensor._dequantized(tensor.dtype))

    def store_received() -> None:
        # The rest of the tensor may have been written while a receive was pending.
        current = _Copies()
        for target in written.values():
            current.of(target).copy_(plain[id(target)])
        current.store(keep_scale=False)

    if targets := find_targets(func, args, kwargs):
        tree_map_only(_SUBCLASSES, writable, targets)
    plain_args, plain_kwargs = tree_map_only(_SUBCLASSES, readable, (args, kwargs))
    if not written:
        return func(*plain_args, **plain_kwargs)
    if is_collective:
        result = tensor_collectives.run(func, plain_args, plain_kwargs, then=store_received)
    else:
        result = func(*plain_args, **plain_kwargs)
        if any(plain[id(target)].shape != target.shape for target in written.values()):
            raise NotImplementedError(f"{func} would resize a QuantizedTensor, or a view of one")
        copies.store(keep_scale=True)
    return tree_map_only(Tensor, lambda output: written.get(id(output), output), result)


def _base_tensor(target: Encoded | DequantizedView) -> Encoded:
    if isinstance(target, Encoded):
        return target
    if target._of is None:
        raise NotImplementedError(
            "a view of a QuantizedTensor is read-only once it has passed into or out of a compiled "
            "function; assign to the tensor itself, as in t[index] = value, or clone() the view"
        )
    return target._of.tensor


_SUBCLASSES = (Encoded, DequantizedView)
_RESTRIDING = {
    getattr(torch.ops.aten, name) for name in ("squeeze_", "unsqueeze_", "t_", "transpose_")
}
