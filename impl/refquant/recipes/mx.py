"""MXFP8, MXFP6 and MXFP4: 32 elements share a power of two."""

from refquant.formats import E2M1, E2M3, E3M2, E8M0, FORMATS, FP8, ElementFormat
from refquant.granularity import Granularity
from refquant.recipes.family import Family, ScaleRule

_ELEMENTS = (*FP8, E2M3, E3M2, E2M1)
_FRACTION = (1 << 23) - 1


def _scale_rules(element: ElementFormat) -> dict[str | None, ScaleRule]:
    half_step, largest = 1 << (22 - element.mantissa_bits), element.max
    return {
        "floor": ScaleRule("exponent", shift=element.emax),
        "ceil": ScaleRule("exponent", round_up=_FRACTION, shift=element.emax),
        "even": ScaleRule("exponent", round_up=half_step, shift=element.emax, overflow_is_nan=True),
        # Byte 0 means 2^-127, which is the subnormal 0x400000.
        "rceil": ScaleRule("exponent", factor=1 / largest, zero_up_to=0x400000, round_up=_FRACTION),
    }


FAMILY = Family(
    name="mx",
    title="MX",
    elements=_ELEMENTS,
    granularities={(1, 32): Granularity(1, 32)},
    scale_type=E8M0,
    scale_rule={element: _scale_rules(FORMATS[element]) for element in _ELEMENTS},
    scale_layouts=("linear", "swizzled"),
)
