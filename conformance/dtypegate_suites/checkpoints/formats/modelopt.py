"""NVIDIA ModelOpt. Every scale multiplies."""

from __future__ import annotations

from typing import Any

from dtypegate_suites.checkpoints.formats.common import (
    FP8_CODES,
    INT8_CODES,
    flat_if_one_column,
    is_linear,
    scaled,
)
from dtypegate_suites.checkpoints.names import Patterns, unwrapped
from dtypegate_suites.checkpoints.scheme import (
    Adjustment,
    Declaration,
    Part,
    Parts,
    Scheme,
    UnknownFormat,
    group_of,
    setting,
    strings,
)
from dtypegate_suites.oracle.formats import E2M1, ELEMENTS
from dtypegate_suites.oracle.storage import E4M3_SCALE, E8M0_SCALE, ROW, TENSOR, Block, Third

_FP4_CODES = Part("weight", ("U8",), 4)
_NVFP4 = ("NVFP4", "W4A16_NVFP4", "NVFP4_AWQ", "W4A8_NVFP4_FP8")
# vLLM quantizes the inputs of W4A8_MXFP4_FP8 as it goes, so that scale is not required.
_WITH_INPUT_SCALE = ("FP8", "NVFP4", "NVFP4_AWQ", "W4A8_NVFP4_FP8", "W4A8_AWQ")
_MIXED = "MIXED_PRECISION"


def read(config: dict[str, Any], beside: dict[str, Any] | None = None) -> Declaration:
    """If `config` comes from hf_quant_config.json, `beside` is its copy in config.json."""
    config = setting(config, "quantization", dict, config)
    is_mixed = setting(config, "quant_algo", str).upper() == _MIXED
    tables = setting(config, "quantized_layers", dict) if is_mixed else {"": config}
    tables = {unwrapped(name): table for name, table in tables.items()}
    algorithms = {setting(table, "quant_algo", str).upper() for table in tables.values()}
    sizes = {name: setting(table, "group_size", int, None) for name, table in tables.items()}
    keys = {name: (table["quant_algo"].upper(), sizes[name]) for name, table in tables.items()}
    schemes = {key: scheme(*key) for key in set(keys.values())}

    def key_of(name: str) -> tuple[str, int | None] | None:
        """An entry may name a whole module, such as a block's experts."""
        name = unwrapped(name)
        while name and name not in keys:
            name = name.rpartition(".")[0]
        return keys.get(name)

    def scheme_of(name: str, parts: Parts) -> Scheme | None:
        if (key := key_of(name)) and not schemes[key]:
            raise UnknownFormat(f"ModelOpt's {key[0]!r}")
        return key and schemes[key]

    is_smoothed = any("AWQ" in each or "_SQ" in each for each in algorithms)
    return Declaration(
        writer="ModelOpt",
        scheme_of=scheme_of,
        excluded=Patterns(_exclusions(config), by_parts=True),
        demands=lambda name, weight: bool(key_of(name)) and is_linear(name, weight),
        adjustments=Adjustment.SCALING if is_smoothed else Adjustment.NONE,
        has_cache_scales=bool(config.get("kv_cache_quant_algo") or config.get("kv_cache_scheme")),
        conflicts=[
            f"hf_quant_config.json gives `{key}` as {ours!r:.60}, and config.json as {theirs!r:.60}"
            for key in ("quant_algo", "group_size")
            if (ours := config.get(key)) and (theirs := (beside or {}).get(key)) not in (None, ours)
        ],
    )


def _exclusions(config: dict[str, Any]) -> list[str]:
    return strings(config, "exclude_modules") or strings(config, "ignore")


def scheme(algorithm: str, size: int | None) -> Scheme | None:
    def group(default: int) -> Block:
        return group_of({"group_size": size or default})

    needs_input = algorithm in (*_WITH_INPUT_SCALE, "W8A8_SQ_PER_CHANNEL")
    more: dict[str, Any] = {"other_scales": ("input_scale",) if needs_input else ()}
    if algorithm == "FP8":
        return scaled(FP8_CODES, TENSOR, **more)
    if algorithm == "FP8_PER_CHANNEL_PER_TOKEN":
        return scaled(FP8_CODES, ROW, scale_shapes=flat_if_one_column)
    if algorithm == "FP8_PB_WO":
        side = group(128).columns
        return scaled(FP8_CODES, Block(side, side), scale_shapes=lambda n, k: [(n, 1, k, 1)])
    if algorithm in ("W8A16", "W8A8_SQ_PER_CHANNEL"):
        return scaled(INT8_CODES, ROW, ELEMENTS["int8"], scale_shapes=flat_if_one_column, **more)
    if algorithm in _NVFP4:
        more["global_scale"] = "weight_scale_2"
        return scaled(_FP4_CODES, group(16), E2M1, E4M3_SCALE, Third.MULTIPLIES, **more)
    if algorithm == "MXFP8":
        return scaled(FP8_CODES, group(32), scale=E8M0_SCALE)
    if algorithm in ("MXFP4", "W4A16_MXFP4", "W4A8_MXFP4_FP8"):
        return scaled(_FP4_CODES, group(32), E2M1, E8M0_SCALE)
    if algorithm in ("W4A16_AWQ", "W4A8_AWQ"):
        more["other_scales"] += ("weight_scale_2",) if needs_input else ()
        codes = Part("weight", ("U8", "I8"), 4, packs_rows=True)
        return scaled(codes, group(128), ELEMENTS["int4"], **more)
    return None
