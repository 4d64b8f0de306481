"""E2M1 with one float scale for each block, as DeepGEMM stores it."""

from dtypegate_suites.oracle.float_scales import scale_options, symmetric_recipe
from dtypegate_suites.oracle.formats import E2M1
from dtypegate_suites.oracle.options import Family, blocks, shared_options
from dtypegate_suites.oracle.storage import Block

FAMILIES = (
    Family(
        "fp4-block",
        {
            "block": blocks("1x128"),
            **scale_options(scale_form="divide", apply="reciprocal"),
            **shared_options(bits=4),
        },
        lambda options: symmetric_recipe(options, E2M1, Block.parse(options["block"])),
    ),
)
