"""FP8 with a float32 scale for the tensor or for each block, as Transformer Engine computes it."""

from __future__ import annotations

import numpy as np

from dtypegate_suites.oracle.elements import floor_log2
from dtypegate_suites.oracle.formats import ELEMENTS
from dtypegate_suites.oracle.recipe import (
    FLAG,
    FLOAT32_MAX,
    NUMBER,
    ONE,
    Blocks,
    Family,
    Options,
    Recipe,
    Scaling,
    one_of,
)
from dtypegate_suites.oracle.storage import FLOAT_SCALE, TENSOR, Block, BlockFormat

OPTIONS = {"element": one_of("e4m3", "e5m2"), "pow2_scales": FLAG, "amax_epsilon": NUMBER}


def build(options: Options, block: Block = TENSOR) -> Recipe:
    element, epsilon = ELEMENTS[options["element"]], float(options["amax_epsilon"])

    def rule(blocks: Blocks) -> Scaling:
        amax = np.maximum(blocks.amax, np.float32(epsilon))
        scale = np.float32(element.max) / amax
        cap = FLOAT32_MAX if block == TENSOR else np.float32(blocks.dtype.max)
        scale = np.where(np.isinf(scale), cap, scale)
        if options["pow2_scales"] == "true":
            scale = np.ldexp(ONE, floor_log2(scale))
        scale = np.where((amax > 0) & np.isfinite(amax), scale, ONE)
        return Scaling(ONE / scale, scale)

    format = BlockFormat(element, block, FLOAT_SCALE)
    floors = (epsilon,) if epsilon else ()
    return Recipe(format=format, rule=rule, breakpoints=floors)


FAMILIES = (
    Family("fp8-current", OPTIONS, build),
    Family(
        "fp8-block",
        {"block": one_of("1x128", "128x128"), **OPTIONS},
        lambda options: build(options, Block.parse(options["block"])),
    ),
)
