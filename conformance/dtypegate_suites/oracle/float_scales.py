"""A scale that maps a block's amax to the largest code, in each of the ways that libraries form it.

`step` is what a code of 1 is worth, and `multiplier` its inverse.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from dtypegate_suites.oracle.elements import Array, ceil_log2, floor_log2, rounded_log2
from dtypegate_suites.oracle.formats import FLOAT32, INPUTS, ElementFormat, FloatFormat
from dtypegate_suites.oracle.options import DTYPE, FLOORS, Option, flag, number, one_of
from dtypegate_suites.oracle.recipe import FLOAT32_MAX, ONE, Blocks, Options, Recipe, Scaling
from dtypegate_suites.oracle.rounding import Rounding
from dtypegate_suites.oracle.storage import (
    E8M0_BIAS,
    E8M0_SCALE,
    FLOAT_SCALE,
    Block,
    BlockFormat,
    ScaleUse,
)

_USES = {"scale": ScaleUse.MULTIPLIES, "multiplier": ScaleUse.DIVIDES, "amax": ScaleUse.AMAX}
SCALE_TYPE = Option(("float", "e8m0"), of_format=lambda format: format.scale.name.lower())


def scale_options(**defaults: str) -> dict[str, Option]:
    options = {
        "pow2_scales": flag("log2", "floor-log2"),
        **FLOORS,
        "scale_floor": number("0", "eps", "tiny", measures="scale"),
        "amax_limit": number("none", measures="limit"),
        "scale_form": one_of("inverse", "divide", "multiply"),
        "multiplier": one_of("divide", "reciprocal"),
        "apply": one_of("multiplier", "divide", "reciprocal"),
        "scale_cap": one_of("float32", "input", "none"),
        "zero_scale": number("1", "0", "eps", "none", measures="scale"),
        "divisor_floor": number("0", "1e-38", "1e-30", "1e-12", "1e-10", "1e-08"),
        "scale_dtype": DTYPE,
        "stored_dtype": DTYPE,
        "scale_type": SCALE_TYPE,
        "stores": Option(
            tuple(_USES),
            of_format=lambda format: next(k for k, use in _USES.items() if use is format.scale_use),
        ),
    }
    return options | {key: options[key].preferring(value) for key, value in defaults.items()}


def symmetric_recipe(
    options: Options, element: ElementFormat, block: Block, largest: float | None = None
) -> Recipe:
    """The amax becomes `largest`, or else the element's largest value."""
    top = largest or element.max
    scale = E8M0_SCALE if options["scale_type"] == "e8m0" else FLOAT_SCALE
    if scale.is_byte and options["stores"] != "scale":
        raise ValueError(f"scale_type=e8m0 does not go with stores={options['stores']}")
    floors = float(options["amax_epsilon"]), _constant(options, "scale_floor", FLOAT32) * top
    return Recipe(
        format=BlockFormat(element, block, scale, scale_use=_USES[options["stores"]]),
        rule=lambda blocks: scaling(options, blocks, blocks.amax, np.float32(top)),
        rounding=Rounding(limit=top if top < element.max else None),
        unit_amax=largest,
        rounds_scale_first=options["stored_dtype"] == "float32",
        breakpoints=tuple(floor for floor in floors if floor),
    )


def scaling(options: Options, blocks: Blocks, size: Array, top: Any) -> Scaling:
    """The scaling under which each block's `size` becomes `top`."""
    narrow = blocks.rounder(options["scale_dtype"])
    size = np.maximum(size, narrow(float(options["amax_epsilon"])))
    if options["amax_limit"] != "none":
        size = np.minimum(size, narrow(float(options["amax_limit"])))
    step, multiplier = _step_and_multiplier(options, blocks, size, top)

    is_empty = (size == 0) & (step == 0) & (options["zero_scale"] != "none")
    defined = is_empty | ((step > 0) & np.isfinite(step))
    zero_step = narrow(_constant(options, "zero_scale", blocks.dtype))
    step = np.where(is_empty, zero_step, step)
    multiplier = np.where(is_empty, ONE / zero_step, multiplier)

    divisor = np.maximum(step, np.float32(options["divisor_floor"]))
    divides = options["apply"] == "divide"
    if divides:
        factor = divisor
    elif options["apply"] == "reciprocal":
        factor = blocks.rounder(options["quotient_dtype"])(ONE / divisor)
    else:
        factor = multiplier
    defined &= is_empty | np.isfinite(factor)
    factor = np.where(is_empty, ONE, factor)

    kept = {"scale": step, "multiplier": multiplier, "amax": size}[options["stores"]]
    stored = blocks.rounder(options["stored_dtype"])(kept)
    defined &= np.isfinite(stored)
    return Scaling(as_e8m0(stored) if _is_e8m0(options) else stored, factor, divides, defined)


def as_e8m0(powers: Array) -> Array:
    return np.where(powers > 0, np.clip(floor_log2(powers) + E8M0_BIAS, 0, 254), 0).astype(np.uint8)


def _step_and_multiplier(
    options: Options, blocks: Blocks, size: Array, top: Any
) -> tuple[Array, Array]:
    narrow, form = blocks.rounder(options["scale_dtype"]), options["scale_form"]
    pow2 = options["pow2_scales"]
    if pow2 == "false" and _is_e8m0(options):
        pow2 = "true"
    is_exact = options["multiplier"] == "divide"
    multiplier = narrow(top / size if is_exact else narrow(ONE / size) * top)
    if form == "inverse":
        if options["scale_cap"] != "none":
            cap = FLOAT32_MAX if options["scale_cap"] == "float32" else np.float32(blocks.dtype.max)
            multiplier = np.where(np.isinf(multiplier), cap, multiplier)
        if pow2 == "true":
            lowered = np.ldexp(ONE, floor_log2(multiplier))
            multiplier = np.where(np.isinf(multiplier), multiplier, lowered)
        multiplier = np.where(np.isfinite(size), multiplier, ONE)
        unfloored = np.where(size == 0, np.float32(0), narrow(ONE / multiplier))
    else:
        unfloored = narrow(size / top if form == "divide" else size * (ONE / top))

    step = np.maximum(unfloored, narrow(_constant(options, "scale_floor", blocks.dtype)))
    if pow2 == "log2":
        step = np.exp2(np.ceil(narrow(rounded_log2(step))))
    elif pow2 == "floor-log2":
        inverse = np.where(step == unfloored, multiplier, ONE / step)
        step = np.where(step > 0, np.exp2(-np.floor(narrow(rounded_log2(inverse)))), step)
    elif pow2 == "true":
        # Rounding up in the bits takes a subnormal to the least normal number.
        lowest = FLOAT32.emin - 1 if form == "inverse" else FLOAT32.emin
        raised = np.ldexp(ONE, np.maximum(ceil_log2(step), lowest))
        step = np.where((step > 0) & np.isfinite(step), raised, step)
    return step, np.where((step == unfloored) & (pow2 == "false"), multiplier, ONE / step)


def _constant(options: Options, key: str, given: FloatFormat) -> float:
    """A number, or one that `torch.finfo` has for the scale's dtype."""
    dtype = INPUTS.get(options["scale_dtype"], given)
    named = {"eps": 2.0**-dtype.mantissa_bits, "tiny": 2.0**dtype.emin, "none": 0.0}
    return float(named.get(options[key], options[key]))


def _is_e8m0(options: Options) -> bool:
    return options["scale_type"] == "e8m0"
