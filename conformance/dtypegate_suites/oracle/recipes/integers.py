"""INT8 and INT4 with a float scale for each block, with or without a zero point."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from dtypegate_suites.oracle.elements import Array
from dtypegate_suites.oracle.float_scales import scale_options, scaling, symmetric_recipe
from dtypegate_suites.oracle.formats import ELEMENTS
from dtypegate_suites.oracle.options import (
    Family,
    blocks,
    elements,
    flag,
    number,
    one_of,
    shared_options,
)
from dtypegate_suites.oracle.recipe import ONE, Blocks, Options, Recipe, Scaling
from dtypegate_suites.oracle.rounding import Rounding
from dtypegate_suites.oracle.storage import Block, Third


class _Range(NamedTuple):
    """Each block's range, the range of the codes, and the scaling from one to the other."""

    low: Array
    high: Array
    scaling: Scaling
    least: float
    most: float
    narrow: Callable[[Array], Array]

    @property
    def low_in_steps(self) -> Array:
        return self.narrow(self.low / self.scaling.stored)

    def with_zero_points(self, points: Array) -> Scaling:
        defined = self.scaling.defined & (np.abs(points) < 2**31)
        return self.scaling._replace(defined=defined, third=points, shift=points)


def _torchao(r: _Range) -> Scaling:
    return r.with_zero_points(np.clip(r.least - np.rint(r.low_in_steps), r.least, r.most))


def _compressed_tensors(r: _Range) -> Scaling:
    points = np.rint(np.clip(r.narrow(r.least - r.low_in_steps), r.least, r.most))
    # It divides by the scale of a zero block before it replaces it.
    points = np.where(r.low == r.high, np.float32("nan"), points)
    return r.with_zero_points(points)._replace(shifts_first=True)


def _vllm(r: _Range) -> Scaling:
    return r.with_zero_points(np.rint(r.narrow(r.least - r.low_in_steps)))


def _vllm_reference(r: _Range) -> Scaling:
    return r.with_zero_points(np.clip(r.least + np.rint(np.abs(r.low_in_steps)), r.least, r.most))


def _tinygemm(r: _Range) -> Scaling:
    below_zero = r.narrow(r.scaling.stored * -r.least)
    offset = r.narrow(r.low + below_zero)
    shift = np.full_like(offset, r.least)
    return r.scaling._replace(third=offset, origin=r.narrow(offset - below_zero), shift=shift)


def _mlx(r: _Range) -> Scaling:
    """The larger end gets the first code, and the scale is adjusted so that zero is exact too."""
    from_below = np.abs(r.low) > np.abs(r.high)
    end = np.where(from_below, r.low, r.high)
    step = np.where(from_below, r.scaling.stored, -r.scaling.stored)
    count = np.rint(r.narrow(end / step))
    step = np.where(count == 0, step, r.narrow(end / count))
    offset = np.where(count == 0, np.float32(0), end)
    factor = step if r.scaling.divides else ONE / step
    defined = r.scaling.defined & np.isfinite(factor) & (step != 0)
    return r.scaling._replace(
        stored=step, factor=factor, defined=defined, third=offset, origin=offset
    )


class _Asymmetric(NamedTuple):
    rule: Callable[[_Range], Scaling]
    third: Third = Third.ZERO_POINTS
    #: Whether a block's range is widened to hold zero.
    holds_zero: bool = False


_ZERO_POINTS = {
    "torchao": _Asymmetric(_torchao, holds_zero=True),
    "compressed-tensors": _Asymmetric(_compressed_tensors, holds_zero=True),
    "vllm": _Asymmetric(_vllm),
    "vllm-reference": _Asymmetric(_vllm_reference),
    "tinygemm": _Asymmetric(_tinygemm, Third.OFFSETS),
    "mlx": _Asymmetric(_mlx, Third.OFFSETS),
}


def _asymmetric(options: Options, least: float, most: float, blocks: Blocks) -> Scaling:
    form, narrow = _ZERO_POINTS[options["zero_points"]], blocks.rounder(options["scale_dtype"])
    low, high = blocks.ends()
    if form.holds_zero:
        low, high = np.minimum(low, 0), np.maximum(high, 0)
    fitted = scaling(options, blocks, narrow(high - low), np.float32(most - least))
    # A constant block has no range, and each form divides by it.
    is_constant = (high == low) & (low != 0)
    has_floor = options["amax_epsilon"] != "0" or options["scale_floor"] != "0"
    fitted = fitted._replace(defined=fitted.defined & (~is_constant | has_floor))
    return form.rule(_Range(low, high, fitted, least, most, narrow))


def _by_ends(options: Options, least: float, most: float, blocks: Blocks) -> Scaling:
    """Whichever end of the block needs the larger scale gets the code at its end."""
    low, high = (np.abs(end) for end in blocks.ends())
    by_high = high / np.float32(most) >= low / np.float32(-least)
    top = np.where(by_high, np.float32(most), np.float32(-least))
    return scaling(options, blocks, np.where(by_high, high, low), top)


def _build(options: Options) -> Recipe:
    element, top = ELEMENTS[options["element"]], options["max"]
    least, most = min(element.values), element.max
    largest = None if top.isalpha() else float(top)
    recipe = symmetric_recipe(options, element, Block.parse(options["block"]), largest)
    if options["narrow_range"] == "true":
        recipe = replace(recipe, rounding=Rounding(limit=most))
    if options["zero_points"] == "none":
        if least == 0:
            raise ValueError(f"element={element.name} has no negative codes; add zero_points")
        by_ends = partial(_by_ends, options, least, most)
        return replace(recipe, rule=by_ends) if top == "ends" else recipe
    if top != "largest" or options["stores"] != "scale" or options["scale_type"] != "float":
        raise ValueError("zero_points does not go with max, stores or scale_type")
    format = replace(recipe.format, third=_ZERO_POINTS[options["zero_points"]].third)
    return replace(recipe, format=format, rule=partial(_asymmetric, options, least, most))


def _family(bits: int, block: str) -> Family:
    half = 2 ** (bits - 1)
    options = {
        "block": blocks(block),
        "element": elements(f"int{bits}", f"uint{bits}b{half}", f"uint{bits}"),
        "zero_points": one_of("none", *_ZERO_POINTS),
        "max": number("largest", f"{half - 0.5}", f"{half}", "ends"),
        "narrow_range": flag(),
        **scale_options(scale_form="divide", apply="divide"),
        **shared_options(bits=bits),
    }
    return Family(f"int{bits}", options, _build)


FAMILIES = (_family(8, "row"), _family(4, "1x128"))
