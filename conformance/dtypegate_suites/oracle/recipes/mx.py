"""The OCP microscaling formats: 32 elements share a power of two, stored as an E8M0 byte."""

from __future__ import annotations

import numpy as np

from dtypegate_suites.oracle.elements import Array, floor_log2
from dtypegate_suites.oracle.formats import ELEMENTS, FLOAT32, ElementFormat
from dtypegate_suites.oracle.layouts import LAYOUTS
from dtypegate_suites.oracle.recipe import ONE, Blocks, Family, Options, Recipe, Scaling, one_of
from dtypegate_suites.oracle.storage import E8M0_BIAS, E8M0_SCALE, Block, BlockFormat, Packing


def _ceil_log2(values: Array) -> Array:
    exponent = floor_log2(values)
    return np.asarray(exponent + (values > np.ldexp(1.0, exponent)))


def _even(amax: Array, element: ElementFormat) -> Array:
    """Despite its name, the rule rounds halves up. An amax that rounds to infinity gives NaN."""
    step = np.ldexp(1.0, floor_log2(amax) - element.precision)
    rounded = np.floor(amax / step + 0.5) * step
    return np.where(rounded > FLOAT32.max, E8M0_BIAS + 1, floor_log2(rounded) - element.emax)


# The scale's exponent, from a block's amax.
_RULES = {
    "rceil": lambda amax, element: _ceil_log2(amax * (ONE / np.float32(element.max))),
    "floor": lambda amax, element: floor_log2(amax) - element.emax,
    "ceil": lambda amax, element: _ceil_log2(amax) - element.emax,
    "even": _even,
}


def _build(options: Options) -> Recipe:
    element = ELEMENTS[options["element"]]

    def rule(blocks: Blocks) -> Scaling:
        exponent = np.maximum(_RULES[options["scale_rule"]](blocks.amax, element), -E8M0_BIAS)
        exponent = np.where(blocks.amax < 2.0**-E8M0_BIAS, -E8M0_BIAS, exponent)
        return Scaling((exponent + E8M0_BIAS).astype(np.uint8), np.ldexp(ONE, -exponent))

    packing = Packing.LOW if element.bits == 4 else Packing.NONE
    layout = LAYOUTS[options["scale_layout"]]
    format = BlockFormat(element, Block(1, 32), E8M0_SCALE, layout, packing=packing)
    unit_amax = 2.0**element.emax if options["scale_rule"] == "ceil" else None
    return Recipe(format=format, rule=rule, unit_amax=unit_amax)


_OPTIONS = {"scale_rule": one_of(*_RULES), "scale_layout": one_of("linear", "swizzled")}
FAMILIES = (
    Family("mxfp8", {"element": one_of("e4m3", "e5m2"), **_OPTIONS}, _build),
    Family("mxfp6", {"element": one_of("e2m3", "e3m2"), **_OPTIONS}, _build),
    Family("mxfp4", {"element": one_of("e2m1"), **_OPTIONS}, _build),
)
