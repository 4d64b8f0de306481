"""E2M1 with an E4M3 scale for each block, under one float32 amax."""

from refquant.formats import E2M1, E4M3
from refquant.granularity import Granularity
from refquant.recipes.family import Family, ScaleRule

FAMILY = Family(
    name="nvfp4",
    title="NVFP4",
    elements=(E2M1,),
    granularities={(1, 16): Granularity(1, 16), (16, 16): Granularity(16, 16, repeated=True)},
    scale_type=E4M3,
    scale_rule=ScaleRule("two_level"),
    scale_layouts=("linear", "swizzled"),
    outputs=("codes", "scales", "amax"),
)
