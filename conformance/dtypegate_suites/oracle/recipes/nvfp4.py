"""NVFP4: E2M1 codes, an E4M3 scale for each block, and as a rule one float32 for the tensor.

The tensor's scale is called `gain` (2688 / amax) if dequantizing divides by it, and `level` (amax /
2688) if dequantizing multiplies by it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dtypegate_suites.oracle.elements import decode, encode
from dtypegate_suites.oracle.formats import E2M1, E4M3
from dtypegate_suites.oracle.options import Family, blocks, one_of, shared_options
from dtypegate_suites.oracle.recipe import FLOAT32_MAX, ONE, Blocks, Options, Recipe, Scaling
from dtypegate_suites.oracle.storage import E4M3_SCALE, Block, BlockFormat, Third

_RANGE, _SIX = np.float32(E4M3.max * E2M1.max), np.float32(E2M1.max)
_LEAST_NORMAL = np.float32(2.0**E4M3.emin)


@dataclass(frozen=True)
class _Division:
    """Divisions between a tensor and a constant, which torch may turn into products."""

    options: Options

    def by(self, values: Any, constant: np.float32) -> Any:
        is_exact = self.options["scale_form"] == "divide"
        return values / constant if is_exact else values * (ONE / constant)

    def gain(self, amax: Any) -> Any:
        return _RANGE / amax if self.options["multiplier"] == "divide" else (ONE / amax) * _RANGE

    def level(self, amax: Any) -> Any:
        return self.by(amax, _RANGE)


def _transformer_engine(blocks: Blocks, divide: _Division) -> Scaling:
    top = blocks.tensor_amax
    gain = np.where(top == 0, ONE, np.minimum(divide.gain(top), FLOAT32_MAX))
    stored = encode(blocks.amax * (gain * (ONE / _SIX)), E4M3)
    factor = np.minimum(ONE / (decode(stored, E4M3) * (ONE / gain)), FLOAT32_MAX)
    return Scaling(stored, factor, third=gain)


def _torchao(blocks: Blocks, divide: _Division, level: Any = None) -> Scaling:
    level = divide.level(blocks.tensor_amax) if level is None else level
    stored = encode(np.maximum(divide.by(blocks.amax, _SIX) / level, _LEAST_NORMAL), E4M3)
    factor = (ONE / level) / decode(stored, E4M3)
    return Scaling(stored, factor, defined=np.isfinite((ONE / level) / _LEAST_NORMAL), third=level)


def _nvfuser(blocks: Blocks, divide: _Division) -> Scaling:
    gain = divide.gain(blocks.tensor_amax)
    unrounded = np.clip(divide.by(blocks.amax, _SIX) * gain, _LEAST_NORMAL, np.float32(E4M3.max))
    return Scaling(encode(unrounded, E4M3), unrounded / gain, True, np.isfinite(gain), gain)


def _vllm(blocks: Blocks, divide: _Division) -> Scaling:
    gain = divide.gain(blocks.tensor_amax)
    stored = encode(gain * (blocks.amax * (ONE / _SIX)), E4M3)
    factor = ONE / (decode(stored, E4M3) * (ONE / gain))
    factor = np.where(stored == 0, np.float32(0), factor)
    return Scaling(stored, factor, defined=np.isfinite(gain) & np.isfinite(factor), third=gain)


def _modelopt(blocks: Blocks, divide: _Division) -> Scaling:
    level = divide.level(blocks.tensor_amax)
    unrounded = blocks.amax / (_SIX * level)
    unrounded = np.where(unrounded == 0, ONE, np.maximum(unrounded, np.float32(E4M3.smallest)))
    stored = encode(unrounded, E4M3)
    step = decode(stored, E4M3) * level
    return Scaling(stored, step, True, step > 0, level)


def _compressed_tensors(blocks: Blocks, divide: _Division) -> Scaling:
    narrow = blocks.rounder("input")
    gain = narrow(narrow(ONE / blocks.tensor_amax) * _RANGE)
    stored = encode(gain * narrow(divide.by(blocks.amax, _SIX)), E4M3)
    stored = np.where(stored == 0, encode(np.array(0.125), E4M3), stored)
    step = decode(stored, E4M3) / gain
    return Scaling(stored, step, True, np.isfinite(gain) & (step > 0), gain)


class _Variant(NamedTuple):
    rule: Callable[[Blocks, _Division], Scaling]
    #: What the tensor's scale, as the rule forms it, does on dequantizing.
    own: Third | None
    remark: str = ""


_VARIANTS = {
    "te": _Variant(_transformer_engine, Third.DIVIDES),
    "torchao": _Variant(_torchao, Third.MULTIPLIES),
    "torchao-single": _Variant(lambda blocks, divide: _torchao(blocks, divide, ONE), None),
    "nvfuser": _Variant(
        _nvfuser,
        Third.DIVIDES,
        "variant=nvfuser is nvFuser's test helper; its kernel matches variant=te",
    ),
    "vllm": _Variant(_vllm, Third.DIVIDES),
    "modelopt": _Variant(_modelopt, Third.MULTIPLIES),
    "compressed-tensors": _Variant(_compressed_tensors, Third.DIVIDES),
}


def _third(variant: _Variant, stored: str) -> Third | None:
    if variant.own is None:
        if stored != "amax":
            raise ValueError("variant=torchao-single has no global_scale")
        return None
    if stored == "inverted":
        return Third.MULTIPLIES if variant.own is Third.DIVIDES else Third.DIVIDES
    return Third[stored.upper()]


def _build(options: Options) -> Recipe:
    variant, divide = _VARIANTS[options["variant"]], _Division(options)
    third = _third(variant, options["global_scale"])

    def rule(blocks: Blocks) -> Scaling:
        scaling, top = variant.rule(blocks, divide), blocks.tensor_amax
        if third is Third.AMAX:
            return scaling._replace(third=top)
        if third is variant.own:
            return scaling
        if options["global_scale"] == "inverted":
            stored = ONE / scaling.third
        else:
            stored = divide.gain(top) if third is Third.DIVIDES else divide.level(top)
        defined = scaling.defined & np.isfinite(stored) & (stored > 0)
        return scaling._replace(third=stored, defined=defined)

    block = Block.parse(options["block"])
    repeats_rows = block.rows is not None and not block.flat
    return Recipe(
        format=BlockFormat(E2M1, block, E4M3_SCALE, third=third, repeats_rows=repeats_rows),
        rule=rule,
        rounds_scale_first=variant.rule is not _nvfuser,
        remark=variant.remark,
    )


_OPTIONS = {
    "variant": one_of(*_VARIANTS),
    "block": blocks("1x16", "16x16"),
    "global_scale": one_of("amax", "multiplies", "divides", "inverted"),
    "scale_form": one_of("divide", "multiply"),
    "multiplier": one_of("divide", "reciprocal"),
    **shared_options(bits=4),
}
FAMILIES = (Family("nvfp4", _OPTIONS, _build),)
