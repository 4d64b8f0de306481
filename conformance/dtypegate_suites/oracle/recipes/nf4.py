"""NF4, as in bitsandbytes: a table of 16 values from -1 to 1, so the scale is the amax."""

from dtypegate_suites.oracle.float_scales import scale_options, symmetric_recipe
from dtypegate_suites.oracle.formats import NF4
from dtypegate_suites.oracle.options import Family, blocks, shared_options
from dtypegate_suites.oracle.storage import Block

_SCALE = scale_options(
    scale_form="divide", apply="reciprocal", zero_scale="0", divisor_floor="1e-38"
)
FAMILIES = (
    Family(
        "nf4",
        {
            "block": blocks("flat64"),
            **_SCALE,
            **shared_options(bits=4, packing="high", ties="down"),
        },
        lambda options: symmetric_recipe(options, NF4, Block.parse(options["block"])),
    ),
)
