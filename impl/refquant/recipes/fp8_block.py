"""FP8 with a float32 scale for each row or block."""

from refquant.formats import FLOAT32, FP8
from refquant.granularity import ROW_WISE, Granularity
from refquant.recipes.family import Family, ScaleRule

FAMILY = Family(
    name="block",
    title="FP8 block scaling",
    elements=FP8,
    granularities=ROW_WISE | {(128, 128): Granularity(128, 128)},
    scale_type=FLOAT32,
    scale_rule=ScaleRule("amax", capped_by_input=True),
    scale_layouts=("linear", "column"),
)
