"""Grouping tensors into layers, and checking each layer's tensors against its scheme."""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from dtypegate_suites.checkpoints import reading
from dtypegate_suites.checkpoints.faults import Fault
from dtypegate_suites.checkpoints.files import Tensor
from dtypegate_suites.checkpoints.scheme import Part, Parts, Scheme
from dtypegate_suites.oracle.layouts import SWIZZLED, Shape
from dtypegate_suites.oracle.tiling import Tiling

_CODES = {"weight_packed", "qweight", "blocks"}
_SCALES = {"weight_scale", "weight_scale_inv", "weight_global_scale", "weight_scale_2", "qzeros"}
_NARROW = (*reading.FP8, "I8", "U8", "U32", "F4")
# Stacked experts are parameters, not modules: `experts.down_proj` and `experts.down_proj_scales`.
_STACKED = re.compile(r"(.*experts\.(?:\w+?_proj|w[123]+))(?:_(\w+))?")
_OF_THE_WEIGHT = ("packed", "scale", "scale_inv", "global_scale", "zero_point", "shape")
_INTEGERS = ("I32", "I64")


@dataclass(frozen=True, slots=True)
class Layer:
    """A quantized weight, or a stack of them."""

    name: str
    parts: Parts
    scheme: Scheme
    #: Outputs and inputs.
    shape: Shape = (0, 0)
    stack: tuple[int, ...] = ()
    faults: Sequence[Fault] = ()
    is_readable: bool = False

    @property
    def matrices(self) -> int:
        return math.prod(self.stack)

    @property
    def size(self) -> int:
        return sum(tensor.size for tensor in self.parts.values())

    @property
    def grid(self) -> Shape:
        return Tiling(self.scheme.format, self.shape).grid

    def title(self, index: int) -> str:
        return f"{self.name}[{index}]" if self.stack else self.name


def split(tensor: str) -> tuple[str, str]:
    """Split a tensor's name into its layer and its part."""
    if "experts." in tensor and (match := _STACKED.fullmatch(tensor)):
        part = match[2] or "weight"
        return match[1], f"weight_{part}" if part in _OF_THE_WEIGHT else part
    layer, _, part = tensor.rpartition(".")
    return layer, part


def by_layer(tensors: Iterable[Tensor]) -> dict[str, dict[str, Tensor]]:
    layers: dict[str, dict[str, Tensor]] = {}
    for tensor in tensors:
        layer, part = split(tensor.name)
        layers.setdefault(layer, {})[part] = tensor
    return layers


def has_codes(parts: Parts) -> bool:
    weight = parts.get("weight")
    is_narrow = weight is not None and weight.dtype in _NARROW and len(weight.shape) > 1
    return is_narrow or not _CODES.isdisjoint(parts)


def is_quantized(parts: Parts) -> bool:
    """Codes without scales count, and so do scales without codes."""
    is_orphan = "scales" in parts and "weight" not in parts and len(parts["scales"].shape) > 1
    return has_codes(parts) or is_orphan or not _SCALES.isdisjoint(parts)


def fit(name: str, parts: Parts, scheme: Scheme) -> Layer:
    layer = _fitted(Layer(name, parts, scheme))
    # Llama 4's and gpt-oss's experts are inputs by outputs, and ModelOpt keeps them so.
    if layer.stack and not layer.is_readable and not parts[scheme.codes.name].name.count("weight"):
        turned = _fitted(Layer(name, parts, _transposed(scheme)))
        return turned if turned.is_readable else layer
    return layer


@cache
def _transposed(scheme: Scheme) -> Scheme:
    codes, scales = (
        dataclasses.replace(part, is_transposed=True) for part in (scheme.codes, scheme.scales)
    )
    return dataclasses.replace(scheme, codes=codes, scales=scales)


def _fitted(layer: Layer) -> Layer:
    scheme = layer.scheme
    faults = list(_present(layer, scheme.codes.name, scheme.codes.dtypes))
    if faults and (weight := layer.parts.get("weight")) and weight.dtype in reading.FLOATS:
        faults = [_never_quantized(layer, weight, faults[0])]
    if not faults:
        layer, faults = _shaped(layer)
    if not faults:
        faults += _beside_the_codes(layer)
    is_readable = not faults
    for name in scheme.other_scales:
        faults += _present(layer, name, reading.FLOATS) if layer.shape[0] else ()
    if is_readable and "bias" in layer.parts and not layer.stack:
        faults += _present(layer, "bias", reading.FLOATS, [layer.shape[:1]])
    return dataclasses.replace(layer, faults=faults, is_readable=is_readable)


def _never_quantized(layer: Layer, weight: Tensor, fault: Fault) -> Fault:
    if not (scales := layer.parts.get(layer.scheme.scales.name)):
        return fault
    return fault._replace(
        text=f"{weight.name} is {weight.dtype}, not quantized, yet {scales.name} lies beside it",
        remedy="Quantize the layer, or drop its scales and add it to the config's exclusions.",
    )


def _shaped(layer: Layer) -> tuple[Layer, list[Fault]]:
    scheme = layer.scheme
    codes = layer.parts[scheme.codes.name]
    stored = codes.shape
    if scheme.codes.name == "blocks":
        if len(stored) < 3 or stored[-1] != 16:
            return layer, [_wrong(layer, "blocks", "shape", "blocks of 16 bytes")]
        stored = (*stored[:-2], stored[-2] * 16)
    if len(stored) < 2 or 0 in stored:
        return layer, [_wrong(layer, scheme.codes.name, "shape", "a matrix")]
    stack, shape = stored[:-2], scheme.codes.capacity(stored[-2:])
    if scheme.shape:
        shapes = [(2,), (len(stored),), (*stack, 2)]
        if faults := list(_present(layer, scheme.shape, _INTEGERS, shapes)):
            return layer, faults
        rows, columns = reading.read(layer.parts[scheme.shape])[-2:].tolist()
        if scheme.codes.stored_shape(shape := (rows, columns)) != stored[-2:]:
            text = (
                f"{layer.parts[scheme.shape].name} holds {list(shape)}, which in "
                f"{scheme.codes.bits} bits is {list(scheme.codes.stored_shape(shape))} words, "
                f"but {codes.name} has the shape {list(stored)}"
            )
            return layer, [Fault(f"shape:{scheme.codes.name}", [layer.name], text)]
    return dataclasses.replace(layer, shape=shape, stack=stack), []


def _beside_the_codes(layer: Layer) -> Iterator[Fault]:
    scheme, parts, grid, stack = layer.scheme, layer.parts, layer.grid, layer.stack
    scalars = [(), (1,), stack, (*stack, 1), (*stack, 1, 1)]

    def shapes(part: Part) -> list[tuple[int, ...]]:
        own = [(*stack, *each) for each in (part.stored_shape(grid), *scheme.scale_shapes(*grid))]
        return [*scalars[1:2], *scalars] if scheme.format.block.rows is None else own

    for part in filter(None, (scheme.scales, scheme.zero_points)):
        yield from _present(layer, part.name, part.dtypes, shapes(part))
    if scheme.global_scale:
        yield from _present(layer, scheme.global_scale, reading.FLOATS, scalars)
    if scheme.group_index and (scheme.is_reordered or scheme.group_index in parts):
        yield from _present(layer, scheme.group_index, _INTEGERS, [(*stack, layer.shape[1])])
    if "pre_quant_scale" in parts:
        yield from _present(layer, "pre_quant_scale", reading.FLOATS, [(layer.shape[1],)])
    for name in scheme.forbidden:
        if name in parts and parts[name].dtype == "I32":  # older writers left int8 zeros there
            text = f"{parts[name].name} is there, but the config says that there is none"
            yield Fault(f"unexpected:{name}", [layer.name], text)


def _present(
    layer: Layer, name: str, dtypes: Sequence[str], shapes: Sequence[tuple[int, ...]] = ()
) -> Iterator[Fault]:
    if (tensor := layer.parts.get(name)) is None:
        has = ", ".join(sorted(layer.parts))
        text = f"{layer.name} lacks its {name}, which {layer.scheme.label} needs; it has {has}"
        yield Fault(f"missing:{name}", [layer.name], text)
    elif tensor.dtype not in dtypes:
        yield _wrong(layer, name, "dtype", " or ".join(dtypes))
    elif shapes and tensor.shape not in shapes:
        yield _wrong(layer, name, "shape", f"{list(shapes[0])}{_resembles(tensor, shapes[0])}")


def _wrong(layer: Layer, name: str, what: str, wanted: str) -> Fault:
    tensor = layer.parts[name]
    found: Any = tensor.dtype if what == "dtype" else list(tensor.shape)
    weight = f"a weight of {list(layer.shape)} as " if layer.shape[0] and what == "shape" else ""
    return Fault(
        f"{what}:{name}",
        [layer.name],
        f"{tensor.name} has the {what} {found}, but {weight}{layer.scheme.label} needs {wanted}",
        repro=(tensor.file, f"assert header[{tensor.name!r}][{what!r}] != {found!r}"),
    )


def _resembles(tensor: Tensor, wanted: tuple[int, ...]) -> str:
    if len(wanted) < 2:
        return ""
    *stack, rows, columns = wanted
    if tensor.shape == (*stack, columns, rows):
        return " (the shape is transposed)"
    if tensor.shape == (*stack, rows, columns / 2):
        return " (it has half the width, as if packed bytes were counted)"
    if tensor.elements == math.prod((*stack, *SWIZZLED.padded((rows, columns)))):
        return " (it has the size of scales swizzled in 128x4 tiles)"
    return ""
