"""FP8 with one float32 scale, chosen from the amaxes of earlier steps."""

from refquant.formats import FLOAT32, FP8
from refquant.granularity import PER_TENSOR
from refquant.recipes.family import Family, ScaleRule

FAMILY = Family(
    name="delayed",
    title="FP8 delayed scaling",
    elements=FP8,
    granularities={None: PER_TENSOR},
    scale_type=FLOAT32,
    scale_rule=ScaleRule("given"),
)
