"""INT8 and INT4 with a float32 scale for each row or group, and perhaps a zero point."""

from refquant.formats import FLOAT32, INTEGERS
from refquant.granularity import ROW_WISE
from refquant.recipes.family import Family, ScaleRule

SYMMETRIC = Family(
    name="int",
    title="symmetric integers",
    elements=tuple(INTEGERS),
    granularities=ROW_WISE,
    scale_type=FLOAT32,
    scale_rule=ScaleRule("amax"),
)
ASYMMETRIC = SYMMETRIC._replace(
    name="int-asymmetric",
    title="integers with zero points",
    scale_rule=ScaleRule("range"),
    outputs=("codes", "scales", "zero_points"),
)
