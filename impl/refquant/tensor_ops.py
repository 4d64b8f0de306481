"""The torch operators that keep a QuantizedTensor quantized."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from refquant import ops
from refquant._torch_internals import infer_size, is_called_by_fully_shard
from refquant.backends.torch.scales import divide
from refquant.formats import INPUT_DTYPES
from refquant.granularity import matrix_shape
from refquant.kernel import Outputs
from refquant.recipe import Recipe
from refquant.tensor import QUANTIZED_OPS, QuantizedTensor
from refquant.tensor_fallback import note_write, take_view

aten = torch.ops.aten

_EXPONENT_BITS = 0x7F800000


def _view(tensor: QuantizedTensor, size: Sequence[int]) -> Tensor:
    recipe = Recipe.from_text(tensor._recipe)
    shape = infer_size(size, tensor.numel())
    old_columns, new_columns = matrix_shape(tensor.shape)[1], matrix_shape(shape)[1]
    same_blocks = recipe.can_join_rows(old_columns) and recipe.can_join_rows(new_columns)
    same_matrices = len(shape) > 2 and tuple(shape[-2:]) == tuple(tensor.shape[-2:])
    if not same_matrices if recipe.stacked else old_columns != new_columns and not same_blocks:
        kept = "last two dimensions" if recipe.stacked else "last dimension"
        warnings.warn(
            f"reshaping {tuple(tensor.shape)} to {tuple(shape)} would cut or move the blocks of "
            f"{recipe}, so the result is a dequantized copy, and writes to it do not reach the "
            f"tensor. Keep the {kept} to stay quantized, or call dequantize() first.",
            stacklevel=5,
        )
        return tensor._dequantized(tensor.dtype).view(shape)
    if tensor.columnwise is not None and old_columns != new_columns:
        # The matrix changes shape, so the transposed copy is dropped. The codes are cloned, or a
        # write to the result would leave the original's transposed copy stale.
        warnings.warn(
            f"reshaping {tuple(tensor.shape)} to {tuple(shape)} drops the column-wise output, so "
            "the result is a copy. Keep the last dimension to get a view.",
            stacklevel=5,
        )
        tensor = tensor._replace(
            {name: part.clone() for name, part in tensor._parts().items() if name != "columnwise"}
        )
    parts = tensor._parts()
    for name, spec in recipe.output_specs(shape).items():
        if name != "amax" or recipe.stacked:  # The column-wise copy holds the same tensor.
            parts[name] = parts[name].view(spec.shape)
    if recipe.stacked and tensor.columnwise is not None:
        parts["columnwise"] = _view(tensor.columnwise, recipe.transposed(shape))
    return tensor._replace(parts, shape)


def _as_strided(
    tensor: QuantizedTensor,
    size: Sequence[int],
    stride: Sequence[int],
    storage_offset: int | None = None,
) -> Tensor:
    """How a compiled function rebuilds a view of its input."""
    layout = torch.empty_strided(size, stride, device="meta")
    if not storage_offset and layout.numel() == tensor.numel() and layout.is_contiguous():
        return _view(tensor, size)
    view: Tensor = take_view(aten.as_strided.default, tensor, size, stride, storage_offset)
    return view


def _clone(tensor: QuantizedTensor, memory_format: torch.memory_format | None = None) -> Tensor:
    if memory_format not in (None, torch.preserve_format, torch.contiguous_format):
        return tensor._dequantized(tensor.dtype).clone(memory_format=memory_format)
    return tensor._map(Tensor.clone)


def _to_copy(tensor: QuantizedTensor, dtype: torch.dtype | None = None, **options: Any) -> Any:
    if dtype not in (None, *INPUT_DTYPES):
        return aten._to_copy.default(tensor._dequantized(torch.float32), dtype=dtype, **options)
    options.pop("memory_format", None)
    return tensor._map(lambda part: aten._to_copy.default(part, **options), dtype)


def _new_empty(tensor: QuantizedTensor, size: Sequence[int], **options: Any) -> Tensor:
    """A plain tensor, which holds the values if it has the same shape.

    `distributed.checkpoint.async_save` saves a subclass's `new_empty` without filling it.
    """
    dtype = options.pop("dtype", None) or tensor.dtype
    new: Tensor = aten.new_empty.default(tensor.codes, size, dtype=dtype, **options)
    is_alike = ops.is_eager(new) and (new.shape, dtype) == (tensor.shape, tensor.dtype)
    return new.copy_(tensor._dequantized(dtype)) if is_alike and not tensor.is_meta else new


def _new_zeros(tensor: QuantizedTensor, size: Sequence[int], **options: Any) -> Tensor:
    if is_called_by_fully_shard():
        raise NotImplementedError(
            "fully_shard would turn a QuantizedTensor into plain shards; leave it out with "
            "ignored_params, or shard its dequantize()"
        )
    dtype = options.pop("dtype", None) or tensor.dtype
    new: Tensor = aten.new_zeros.default(tensor.codes, size, dtype=dtype, **options)
    return new


def _record_stream(tensor: QuantizedTensor, stream: torch.Stream) -> None:
    for part in tensor._parts().values():
        part.record_stream(stream)


def _given_scale(tensor: QuantizedTensor, recipe: Recipe, values: Tensor, keep: bool) -> Tensor:
    """The scale for writing `values` into a tensor whose recipe takes its scale from the caller.

    With `keep`, the tensor keeps its scale unless the values would clip. Collectives instead use
    the largest power of two that fits, so that all ranks agree whatever scales they had.
    """
    amax = values.abs().nan_to_num(0.0, 0.0).float()
    amax = amax.flatten(-2) if recipe.stacked else amax.reshape(-1)
    amax = torch.nn.functional.pad(amax, (0, 1)).amax(-1, keepdim=True)  # Zero if it is empty.
    fitting = divide(recipe.format.max, amax)
    if not keep:
        power = (fitting.view(torch.int32) & _EXPONENT_BITS).view(torch.float32)
        power = power.nan_to_num(posinf=1.0)
        return power if recipe.rule.kind == "given" else divide(1.0, power)
    if recipe.rule.kind == "given":
        return divide(1.0, tensor.scales).minimum(fitting)
    return tensor.scales.where(amax <= tensor.scales * recipe.format.max, divide(1.0, fitting))


def _copy(
    target: QuantizedTensor, source: Tensor, non_blocking: bool = False, *, keep_scale: bool = True
) -> QuantizedTensor:
    if not isinstance(source, Tensor):  # `copy_` also takes a number.
        source = torch.tensor(source, dtype=target.dtype, device=target.device)
    if isinstance(source, QuantizedTensor):
        same_layout = target._recipe == source._recipe and target.shape == source.shape
        if same_layout and (target.columnwise is None or source.columnwise is not None):
            return _store(target, _outputs(source), non_blocking)
        source = source._dequantized(source.dtype)
    dtype = source.dtype if source.dtype in INPUT_DTYPES else target.dtype
    values = source.detach().to(target.device, dtype).expand(target.shape)
    recipe = Recipe.from_text(target._recipe)
    needs_scale = recipe.rule.kind in ("given", "fixed")
    scale = _given_scale(target, recipe, values, keep_scale) if needs_scale else None
    columnwise = target.columnwise is not None
    outputs, _ = ops.quantize(values, scale, target._recipe, target._backend, columnwise)
    return _store(target, outputs)


def _outputs(tensor: QuantizedTensor) -> Outputs:
    return tensor._parts(), None if tensor.columnwise is None else tensor.columnwise._parts()


def _store(target: QuantizedTensor, new: Outputs, non_blocking: bool = False) -> QuantizedTensor:
    # The two copies may share a part, and a compiled graph may write to an input only once.
    written = set()
    for parts, new_parts in zip(_outputs(target), new, strict=True):
        for name in Recipe.from_text(target._recipe).outputs:
            if parts and new_parts and id(parts[name]) not in written:
                written.add(id(parts[name]))
                parts[name].copy_(new_parts[name], non_blocking)
    note_write(target)
    if target.columnwise is not None:
        note_write(target.columnwise)
    return target


QUANTIZED_OPS |= {
    aten.view.default: _view,
    aten._unsafe_view.default: _view,
    aten._reshape_alias.default: lambda tensor, size, stride: _view(tensor, size),
    aten.as_strided.default: _as_strided,
    aten.alias.default: QuantizedTensor._alias,
    aten.detach.default: QuantizedTensor._alias,
    aten.clone.default: _clone,
    aten._to_copy.default: _to_copy,
    aten.copy_.default: _copy,
    aten.new_empty.default: _new_empty,
    aten.new_zeros.default: _new_zeros,
    aten.record_stream.default: _record_stream,
}
