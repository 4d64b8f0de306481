"""The layouts that several writers share, under names of their own."""

from __future__ import annotations

import re
from typing import Any

from dtypegate_suites.checkpoints.files import Tensor
from dtypegate_suites.checkpoints.names import leaf
from dtypegate_suites.checkpoints.reading import FLOATS
from dtypegate_suites.checkpoints.scheme import Part, Scheme
from dtypegate_suites.oracle.formats import E4M3, ElementFormat
from dtypegate_suites.oracle.storage import (
    E4M3_SCALE,
    E8M0_SCALE,
    FLOAT_SCALE,
    Block,
    BlockFormat,
    ScaleType,
    Third,
)

_SCALE_DTYPES = {FLOAT_SCALE: FLOATS, E4M3_SCALE: ("F8_E4M3",), E8M0_SCALE: ("U8", "F8_E8M0")}
# GPT-2's `c_proj` is a Conv1D.
_LINEAR = re.compile(r"(?!c_proj)\w+_proj|lm_head|fc\d|w[123qkvo]|qkv|query_key_value|to_[qkv]")

FP8_CODES = Part("weight", ("F8_E4M3",))
INT8_CODES = Part("weight", ("I8",))


def scaled(
    codes: Part,
    block: Block,
    element: ElementFormat = E4M3,
    scale: ScaleType = FLOAT_SCALE,
    third: Third | None = None,
    *,
    scales: str = "weight_scale",
    **more: Any,
) -> Scheme:
    """Codes with a matrix of scales beside them."""
    return Scheme(
        format=BlockFormat(element, block, scale, third=third),
        codes=codes,
        scales=Part(scales, _SCALE_DTYPES[scale]),
        **more,
    )


def flat_if_one_column(rows: int, columns: int) -> list[tuple[int, ...]]:
    return [(rows,)] if columns == 1 else []


def is_linear(name: str, weight: Tensor) -> bool | None:
    """True for the usual names of linear layers, else None. Files do not record classes."""
    return (len(weight.shape) == 2 and bool(_LINEAR.fullmatch(leaf(name)))) or None
