"""DeepSeek's and transformers' fine-grained FP8.

Despite its name, `weight_scale_inv` multiplies.
"""

from __future__ import annotations

import dataclasses
from functools import cache
from typing import Any

from dtypegate_suites.checkpoints.files import Tensor
from dtypegate_suites.checkpoints.formats.common import FP8_CODES, scaled
from dtypegate_suites.checkpoints.names import Patterns, is_embedding
from dtypegate_suites.checkpoints.reading import FLOATS
from dtypegate_suites.checkpoints.scheme import (
    Declaration,
    Part,
    Parts,
    Scheme,
    UnknownFormat,
    block_of,
    setting,
    strings,
)
from dtypegate_suites.oracle.formats import E2M1
from dtypegate_suites.oracle.storage import E8M0_SCALE, TENSOR, Block

_SCALES = ("weight_scale_inv", "scale", "weight_scale")


def read(config: dict[str, Any]) -> Declaration:
    if (element := setting(config, "fmt", str, "e4m3")) != "e4m3":
        raise UnknownFormat(f"FP8 with the fmt {element!r}")
    sizes = setting(config, "weight_block_size", list, None)
    block = block_of(sizes, "weight_block_size") if sizes else TENSOR
    is_static = setting(config, "activation_scheme", str, "dynamic") == "static"
    is_ue8m0 = setting(config, "scale_fmt", str, "float") == "ue8m0"

    @cache
    def scheme(scales: str, inputs: str, is_fp4: bool) -> Scheme:
        if is_fp4:
            codes = Part("weight", ("I8", "U8"), 4)
            return scaled(codes, Block(1, 32), E2M1, E8M0_SCALE, scales=scales)
        return dataclasses.replace(
            scaled(FP8_CODES, block, other_scales=(inputs,) if is_static else ()),
            scales=Part(scales, (*FLOATS, "F8_E8M0", *(["U8"] if is_ue8m0 else []))),
            has_power_of_two_scales=is_ue8m0,
        )

    def scheme_of(name: str, parts: Parts) -> Scheme:
        # DeepSeek-V4 has `expert_dtype` outside this table, so go by the codes' dtype.
        is_packed = "weight" in parts and parts["weight"].dtype in ("I8", "U8")
        if is_embedding(name) and "weight_scale" in parts:
            return scaled(FP8_CODES, TENSOR)
        # Loaders look for the scales of FP8 blocks only under the first two names.
        known = _SCALES[:2] if sizes and not is_packed else _SCALES
        return scheme(
            next((each for each in known if each in parts), _SCALES[0 if sizes else 2]),
            "activation_scale" if "activation_scale" in parts else "input_scale",
            is_packed and ".experts." in f".{name}" and config.get("expert_dtype") != "fp8",
        )

    def demands(name: str, weight: Tensor) -> bool | None:
        """transformers leaves a weight as it is unless it is whole blocks."""
        sides = zip(weight.shape[-2:], sizes or (1, 1), strict=True)
        return False if any(length % size for length, size in sides) else None

    excluded = [*strings(config, "modules_to_not_convert"), *strings(config, "ignored_layers")]
    return Declaration(
        writer="fine-grained FP8",
        scheme_of=scheme_of,
        excluded=Patterns(excluded, by_parts=True),
        demands=demands,
        covers_every_linear=True,
    )
