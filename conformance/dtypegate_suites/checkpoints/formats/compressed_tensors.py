"""compressed-tensors, which llm-compressor writes."""

from __future__ import annotations

from typing import Any

from dtypegate_suites.checkpoints.files import Tensor
from dtypegate_suites.checkpoints.formats.common import FP8_CODES, INT8_CODES, is_linear, scaled
from dtypegate_suites.checkpoints.names import Patterns, is_embedding
from dtypegate_suites.checkpoints.scheme import (
    Adjustment,
    Declaration,
    Part,
    Parts,
    Scheme,
    UnknownFormat,
    block_of,
    group_of,
    setting,
    strings,
)
from dtypegate_suites.oracle.formats import E2M1, E2M3, E4M3, ELEMENTS, IntFormat
from dtypegate_suites.oracle.storage import E4M3_SCALE, E8M0_SCALE, ROW, TENSOR, Block, Third

_BYTES = ("float-quantized", "int-quantized", "naive-quantized")
_MX = {"mxfp4-pack-quantized": E2M1, "mxfp6-pack-quantized": E2M3, "mxfp8-quantized": E4M3}
_NVFP4 = "nvfp4-pack-quantized"


def read(config: dict[str, Any]) -> Declaration:
    sparse = setting(setting(config, "sparsity_config", dict, {}), "format", str, "dense")
    if sparse != "dense":
        raise UnknownFormat(f"compressed-tensors' {sparse!r}")
    groups = setting(config, "config_groups", dict, {}).values()
    groups = [group for group in groups if setting(group, "weights", dict, None)]
    # A name wins over an expression, and that over a class.
    ranked: list[list[tuple[Patterns, Scheme | UnknownFormat]]] = [[], []]
    classes: dict[str, Scheme | UnknownFormat] = {}
    for group in groups:
        scheme, targets = _scheme_or_unknown(group, config), strings(group, "targets")
        ranked[0].append((Patterns(t for t in targets if not t.startswith("re:")), scheme))
        ranked[1].append((Patterns(t for t in targets if t.startswith("re:")), scheme))
        classes.update({t: scheme for t in targets if t.isidentifier() and t[0].isupper()})
    named = [*ranked[0], *ranked[1]]

    def scheme_of(name: str, parts: Parts) -> Scheme | None:
        found = next((scheme for targets, scheme in named if targets.may_name(name)), None)
        found = found or classes.get("Embedding" if is_embedding(name) else "Linear")
        found = found or next((s for cls, s in classes.items() if cls != "Embedding"), None)
        if isinstance(found, UnknownFormat):
            raise UnknownFormat(*found.args)
        return found

    def demands(name: str, weight: Tensor) -> bool | None:
        if "Linear" in classes or any(targets.names(name) for targets, _ in named):
            return is_linear(name, weight)
        return False

    adjustments = (
        Adjustment.ROUNDING
        if any(g["weights"].get("actorder") for g in groups)
        else Adjustment.NONE
    )
    return Declaration(
        writer="compressed-tensors",
        scheme_of=scheme_of,
        excluded=Patterns(strings(config, "ignore")),
        demands=demands,
        needs_linear_layers=True,
        adjustments=adjustments
        | (Adjustment.ROTATION if config.get("transform_config") else Adjustment.NONE),
        names_its_method=False,
        has_cache_scales=bool(config.get("kv_cache_scheme")),
    )


def _scheme_or_unknown(group: dict[str, Any], config: dict[str, Any]) -> Scheme | UnknownFormat:
    try:
        return scheme(setting(group, "format", str, None) or setting(config, "format", str), group)
    except UnknownFormat as unknown:
        return unknown


def scheme(format: str, group: dict[str, Any]) -> Scheme:
    weights, inputs = group["weights"], setting(group, "input_activations", dict, {})
    if format not in (*_BYTES, *_MX, _NVFP4, "pack-quantized"):
        raise UnknownFormat(f"compressed-tensors' {format!r}")
    bits, block = setting(weights, "num_bits", int, 8), _block(weights)
    more: dict[str, Any] = {"group_index": "weight_g_idx", "other_scales": _input_scales(inputs)}
    more["is_reordered"] = weights.get("actorder") in (True, "group", "dynamic")
    is_float = setting(weights, "type", str, "int") == "float"
    element = _MX.get(format, E2M1 if format == _NVFP4 else E4M3)
    if format in _MX or format == _NVFP4 or is_float:
        if not is_float or bits != element.bits or format == "pack-quantized":
            kind = "float" if is_float else "integer"
            raise ValueError(f"the format {format!r} does not hold {bits}-bit {kind} weights")
        codes = FP8_CODES if bits == 8 else Part("weight_packed", ("U8",), bits)
        if format == _NVFP4:
            more["global_scale"] = "weight_global_scale"
            return scaled(codes, block, element, E4M3_SCALE, Third.DIVIDES, **more)
        if format in _MX:
            return scaled(codes, block, element, E8M0_SCALE, **more)
        return scaled(codes, block, **more)
    if not 2 <= bits <= 8:
        raise UnknownFormat(f"{bits}-bit integers")
    third = None if setting(weights, "symmetric", bool, True) else Third.ZERO_POINTS
    zero_points = Part("weight_zero_point", ("I8",))
    if format in _BYTES:
        more["zero_points"] = third and zero_points
        signed = ELEMENTS.get(f"int{bits}") or IntFormat(f"int{bits}", bits)
        return scaled(INT8_CODES, block, signed, third=third, **more)
    if third:
        more["zero_points"] = Part(zero_points.name, ("I32",), bits, packs_rows=True)
    else:
        more["forbidden"] = (zero_points.name,)
    biased = IntFormat(f"uint{bits}b{2 ** (bits - 1)}", bits, 2 ** (bits - 1))
    codes = Part("weight_packed", ("I32",), bits)
    return scaled(codes, block, biased, third=third, shape="weight_shape", **more)


def _block(weights: dict[str, Any]) -> Block:
    strategy = setting(weights, "strategy", str, "group" if weights.get("group_size") else "tensor")
    if strategy == "block":
        sizes = weights.get("block_structure")
        if isinstance(sizes, str):  # as older releases wrote it
            return Block.parse(sizes)
        return block_of(setting(weights, "block_structure", list), "block_structure")
    if strategy in ("group", "tensor_group"):
        return group_of(weights)
    if strategy not in ("tensor", "channel"):
        raise UnknownFormat(f"the strategy {strategy!r}")
    return ROW if strategy == "channel" else TENSOR


def _input_scales(inputs: dict[str, Any]) -> tuple[str, ...]:
    if not inputs or inputs.get("dynamic") is True:
        return ()
    wanted = ("input_global_scale",) if inputs.get("strategy") == "tensor_group" else ()
    return wanted or (() if inputs.get("dynamic") else ("input_scale",))
