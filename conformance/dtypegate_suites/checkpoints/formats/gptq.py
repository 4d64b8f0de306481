"""GPTQ, as AutoGPTQ, GPTQModel and AutoRound write it. Every tensor is inputs by outputs."""

from __future__ import annotations

import re
from typing import Any

from dtypegate_suites.checkpoints.files import Tensor
from dtypegate_suites.checkpoints.names import Patterns
from dtypegate_suites.checkpoints.reading import FLOATS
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
from dtypegate_suites.oracle.formats import ELEMENTS
from dtypegate_suites.oracle.storage import FLOAT_SCALE, BlockFormat, Third


def read(config: dict[str, Any]) -> Declaration:
    usual = scheme(config)
    # GPTQModel's expressions: `-:` excludes, and any other changes some settings.
    dynamic = setting(config, "dynamic", dict, {})
    special = [
        (re.compile(key.removeprefix("+:")), scheme({**config, **setting(dynamic, key, dict, {})}))
        for key in dynamic
        if not key.startswith("-:")
    ]
    excluded = [f"re:{key[2:]}" for key in dynamic if key.startswith("-:")]

    def scheme_of(name: str, parts: Parts) -> Scheme:
        return next((own for expression, own in special if expression.match(name)), usual)

    def demands(name: str, weight: Tensor) -> bool | None:
        return False if config.get("modules_in_block_to_quantize") else None

    return Declaration(
        writer="GPTQ",
        scheme_of=scheme_of,
        excluded=Patterns([*excluded, *strings(config, "modules_to_not_convert")], by_parts=True),
        demands=demands,
        adjustments=Adjustment.ROUNDING
        | (Adjustment.ROTATION if config.get("rotation") else Adjustment.NONE),
    )


def scheme(config: dict[str, Any]) -> Scheme:
    bits, block = setting(config, "bits", int), group_of(config, -1)
    layout = setting(config, "checkpoint_format", str, None) or config.get("format") or "gptq"
    if layout not in ("gptq", "gptq_v2") or config.get("is_marlin_format"):
        raise UnknownFormat(f"GPTQ repacked as {'marlin' if layout == 'gptq' else layout!r}")
    if bits not in (2, 3, 4, 8) or setting(config, "pack_dtype", str, "int32") != "int32":
        raise UnknownFormat(f"GPTQ of {bits} bits in {config.get('pack_dtype', 'int32')}")
    return Scheme(
        format=BlockFormat(ELEMENTS[f"uint{bits}"], block, FLOAT_SCALE, third=Third.ZERO_POINTS),
        codes=Part("qweight", ("I32",), bits, is_transposed=True),
        scales=Part("scales", FLOATS, is_transposed=True),
        zero_points=Part("qzeros", ("I32",), bits, packs_rows=True, is_transposed=True),
        zero_offset=1 if layout == "gptq" else 0,
        group_index="g_idx",
        is_reordered=bool(config.get("desc_act") and block.columns),
    )
