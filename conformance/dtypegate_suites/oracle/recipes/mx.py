"""The OCP microscaling formats: 32 elements share a power of two, stored as an E8M0 byte."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dtypegate_suites.oracle.elements import Array, ceil_log2, floor_log2, rounded_log2
from dtypegate_suites.oracle.float_scales import SCALE_TYPE
from dtypegate_suites.oracle.formats import ELEMENTS, FLOAT16, FLOAT32, ElementFormat, FloatFormat
from dtypegate_suites.oracle.options import (
    FLOORS,
    Family,
    blocks,
    elements,
    number,
    one_of,
    shared_options,
)
from dtypegate_suites.oracle.recipe import ONE, Blocks, Options, Recipe, Scaling
from dtypegate_suites.oracle.storage import E8M0_BIAS, E8M0_SCALE, FLOAT_SCALE, Block, BlockFormat

_NAN_EXPONENT = E8M0_BIAS + 1


class _Sizes(NamedTuple):
    amax: Array
    #: The amax over the element's largest value.
    step: Array
    element: ElementFormat
    dtype: FloatFormat


def _rounded_half_up(amax: Array, unit: Array) -> Array:
    return np.asarray(np.floor(amax / unit + 0.5) * unit)


def _even(s: _Sizes) -> Array:
    """Despite its name, the rule rounds halves up. An amax that rounds to infinity gives NaN."""
    rounded = _rounded_half_up(s.amax, np.ldexp(1.0, floor_log2(s.amax) - s.element.precision))
    return np.where(rounded > FLOAT32.max, _NAN_EXPONENT, floor_log2(rounded) - s.element.emax)


def _compressed_tensors(s: _Sizes) -> Array:
    """As `even` with one mantissa bit, in the input's dtype. A scale that underflows becomes 1."""
    bits = s.element.precision if s.element.bits == 6 else 1
    unit = np.ldexp(1.0, np.maximum(floor_log2(s.amax), s.dtype.emin) - bits)
    rounded = _rounded_half_up(s.amax, unit)
    exponent = np.where(rounded < 2.0**s.dtype.emin, -np.inf, floor_log2(rounded) - s.element.emax)
    if s.dtype is FLOAT16:
        exponent = np.where(np.exp2(exponent) < FLOAT16.smallest, 0, exponent)
    return np.where(rounded > s.dtype.max, np.nan, exponent)


def _above_subnormals(exponent: Callable[[_Sizes], Array]) -> Callable[[_Sizes], Array]:
    return lambda s: np.where(s.amax < 2.0**-E8M0_BIAS, -E8M0_BIAS, exponent(s))


# The scale's exponent, or NaN where the rule's arithmetic overflows.
_RULES: dict[str, Callable[[_Sizes], Array]] = {
    "rceil": _above_subnormals(lambda s: ceil_log2(s.step)),
    "floor": _above_subnormals(lambda s: floor_log2(s.amax) - s.element.emax),
    "ceil": _above_subnormals(lambda s: ceil_log2(s.amax) - s.element.emax),
    "even": _above_subnormals(_even),
    "log2": lambda s: np.ceil(rounded_log2(s.step)),
    "floor-log2": lambda s: np.floor(rounded_log2(s.amax)) - s.element.emax,
    "round-log2": lambda s: np.rint(rounded_log2(s.step)),
    "rceil-bits": lambda s: np.where(s.step > 0, ceil_log2(s.step).clip(FLOAT32.emin), -np.inf),
    "rfloor": lambda s: np.where(s.step > 0, floor_log2(s.step), -np.inf),
    "compressed-tensors": _compressed_tensors,
}


def _build(options: Options) -> Recipe:
    element, epsilon = ELEMENTS[options["element"]], float(options["amax_epsilon"])
    largest, floor = np.float32(element.max), float(options["scale_floor"])
    scale = E8M0_SCALE if options["scale_type"] == "e8m0" else FLOAT_SCALE

    def rule(blocks: Blocks) -> Scaling:
        amax = np.maximum(blocks.amax, np.float32(epsilon))
        step = amax / largest if options["scale_form"] == "divide" else amax * (ONE / largest)
        exponent = _RULES[options["scale_rule"]](_Sizes(amax, step, element, blocks.dtype))
        if floor:
            exponent = np.maximum(exponent, ceil_log2(np.float32(floor)))
        if options["zero_scale"] != "rule":
            exponent = np.where(amax == 0, np.log2(float(options["zero_scale"])), exponent)
        defined = ~np.isnan(exponent)
        exponent = np.where(defined, exponent, 0).clip(-E8M0_BIAS, _NAN_EXPONENT).astype(np.int32)
        stored = (exponent + E8M0_BIAS).astype(np.uint8)
        stored = stored if scale.is_byte else E8M0_SCALE.decode(stored)
        return Scaling(stored, np.ldexp(ONE, -exponent), defined=defined)

    lower = options["scale_rule"] in ("ceil", "compressed-tensors")
    return Recipe(
        format=BlockFormat(element, Block.parse(options["block"]), scale),
        rule=rule,
        unit_amax=2.0**element.emax if lower else None,
        breakpoints=tuple(each for each in (epsilon, floor * element.max) if each),
    )


def _family(bits: int, *names: str) -> Family:
    options = {
        "element": elements(*names),
        "block": blocks("1x32"),
        "scale_rule": one_of(*_RULES),
        "scale_form": one_of("multiply", "divide"),
        **FLOORS,
        "zero_scale": number("rule", "1", measures="scale"),
        "scale_type": SCALE_TYPE.preferring("e8m0"),
        **shared_options(bits=bits),
    }
    return Family(f"mxfp{bits}", options, _build)


FAMILIES = (_family(8, "e4m3", "e5m2"), _family(6, "e2m3", "e3m2"), _family(4, "e2m1"))
