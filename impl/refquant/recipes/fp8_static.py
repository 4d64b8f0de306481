"""FP8 with one float32 scale, which the caller gives."""

from refquant.formats import FLOAT32, FP8
from refquant.granularity import PER_TENSOR
from refquant.recipes.family import Family, ScaleRule

FAMILY = Family(
    name="static",
    title="FP8 static scaling",
    elements=FP8,
    granularities={None: PER_TENSOR},
    scale_type=FLOAT32,
    scale_rule=ScaleRule("fixed"),
)
