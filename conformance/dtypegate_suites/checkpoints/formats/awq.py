"""AWQ, as AutoAWQ writes it for its GEMM kernels. Every tensor is inputs by outputs."""

from __future__ import annotations

from typing import Any

from dtypegate_suites.checkpoints.names import Patterns
from dtypegate_suites.checkpoints.reading import FLOATS
from dtypegate_suites.checkpoints.scheme import (
    Adjustment,
    Declaration,
    Part,
    Scheme,
    UnknownFormat,
    group_of,
    setting,
    strings,
)
from dtypegate_suites.oracle.formats import ELEMENTS
from dtypegate_suites.oracle.storage import FLOAT_SCALE, BlockFormat, Third

#: A word holds the outputs 0, 2, 4, 6, 1, 3, 5, 7.
ORDER = (0, 4, 1, 5, 2, 6, 3, 7)


def read(config: dict[str, Any]) -> Declaration:
    own = scheme(config)
    return Declaration(
        writer="AWQ",
        scheme_of=lambda name, parts: own,
        excluded=Patterns(strings(config, "modules_to_not_convert"), by_parts=True),
        covers_every_linear=True,
        adjustments=Adjustment.ROUNDING | Adjustment.SCALING,
    )


def scheme(config: dict[str, Any]) -> Scheme:
    def packed(name: str) -> Part:
        return Part(name, ("I32",), 4, packs_rows=True, order=ORDER, is_transposed=True)

    bits = setting(config, "bits", int, None) or setting(config, "w_bit", int, 4)
    layout = setting(config, "version", str, None) or setting(config, "format", str, "gemm")
    if (bits, layout.lower()) != (4, "gemm") or not setting(config, "zero_point", bool, True):
        raise UnknownFormat(f"AWQ of {bits} bits for {layout!r}, or without zero points")
    block = group_of(config, setting(config, "q_group_size", int, 128))
    return Scheme(
        format=BlockFormat(ELEMENTS["uint4"], block, FLOAT_SCALE, third=Third.ZERO_POINTS),
        codes=packed("qweight"),
        scales=Part("scales", FLOATS, is_transposed=True),
        zero_points=packed("qzeros"),
    )
