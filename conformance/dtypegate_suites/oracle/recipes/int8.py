"""Symmetric INT8 with one float32 scale for each row."""

from __future__ import annotations

import numpy as np

from dtypegate_suites.oracle.formats import ELEMENTS
from dtypegate_suites.oracle.recipe import ONE, Blocks, Family, Recipe, Scaling
from dtypegate_suites.oracle.storage import FLOAT_SCALE, ROW, BlockFormat

_FORMAT = BlockFormat(ELEMENTS["int8"], ROW, FLOAT_SCALE)


def _rule(blocks: Blocks) -> Scaling:
    scale = blocks.amax / np.float32(127)
    scale = np.where(scale > 0, scale, ONE)
    return Scaling(scale, scale, divides=True)


FAMILIES = (Family("int8", {}, lambda options: Recipe(format=_FORMAT, rule=_rule)),)
