"""NVFP4: E2M1 codes, an E4M3 scale for each block, and as a rule one float32 for the tensor."""

from __future__ import annotations

import numpy as np

from dtypegate_suites.oracle.elements import Array, decode, encode
from dtypegate_suites.oracle.formats import E2M1, E4M3
from dtypegate_suites.oracle.layouts import LAYOUTS
from dtypegate_suites.oracle.recipe import (
    FLOAT32_MAX,
    ONE,
    Blocks,
    Family,
    Options,
    Recipe,
    Scaling,
    one_of,
)
from dtypegate_suites.oracle.storage import E4M3_SCALE, Block, BlockFormat, Packing, Third

_RANGE, _SIX = np.float32(E4M3.max * E2M1.max), np.float32(E2M1.max)


def _transformer_engine(blocks: Blocks) -> Scaling:
    scale = np.minimum(_RANGE / blocks.tensor_amax, FLOAT32_MAX) if blocks.tensor_amax else ONE
    stored = encode(blocks.amax * (scale * (ONE / _SIX)), E4M3)
    return Scaling(stored, np.minimum(ONE / (decode(stored, E4M3) * (ONE / scale)), FLOAT32_MAX))


def _torchao(blocks: Blocks) -> Scaling:
    scale = blocks.tensor_amax / _RANGE
    stored = encode(_normal_e4m3((blocks.amax / _SIX) / scale), E4M3)
    factor = (ONE / scale) / decode(stored, E4M3)
    return Scaling(stored, factor, defined=bool(np.isfinite(factor).all()))


def _nvfuser(blocks: Blocks) -> Scaling:
    scale = _RANGE / blocks.tensor_amax
    unrounded = _normal_e4m3((blocks.amax / _SIX) * scale)
    stored = encode(unrounded, E4M3)
    return Scaling(stored, unrounded / scale, divides=True, defined=bool(np.isfinite(scale)))


def _normal_e4m3(values: Array) -> Array:
    return np.asarray(np.clip(values, np.float32(2.0**E4M3.emin), np.float32(E4M3.max)))


_VARIANTS = {
    "te": _transformer_engine,
    "torchao": _torchao,
    "torchao-single": lambda blocks: _torchao(blocks._replace(tensor_amax=_RANGE)),
    "nvfuser": _nvfuser,
}


def _build(options: Options) -> Recipe:
    block, layout = Block.parse(options["block"]), LAYOUTS[options["scale_layout"]]
    third = None if options["variant"] == "torchao-single" else Third.AMAX
    format = BlockFormat(E2M1, block, E4M3_SCALE, layout, third, Packing.LOW, repeats_rows=True)
    rule = _VARIANTS[options["variant"]]
    return Recipe(format=format, rule=rule, rounds_scale_first=rule is not _nvfuser)


_OPTIONS = {
    "variant": one_of(*_VARIANTS),
    "block": one_of("1x16", "16x16"),
    "scale_layout": one_of("linear", "swizzled"),
}
FAMILIES = (Family("nvfp4", _OPTIONS, _build),)
