"""FP8 with one float32 scale for each row: per token for activations, per channel for weights."""

from dtypegate_suites.oracle.recipe import Family
from dtypegate_suites.oracle.recipes import fp8
from dtypegate_suites.oracle.storage import ROW

FAMILIES = (Family("fp8-row", fp8.OPTIONS, lambda options: fp8.build(options, ROW)),)
