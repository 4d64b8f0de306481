"""FP8 with one float32 scale, from the tensor's own amax."""

from refquant.formats import FLOAT32, FP8
from refquant.granularity import PER_TENSOR
from refquant.recipes.family import Family, ScaleRule

FAMILY = Family(
    name="current",
    title="FP8 current scaling",
    elements=FP8,
    granularities={None: PER_TENSOR},
    scale_type=FLOAT32,
    scale_rule=ScaleRule("amax"),
)
