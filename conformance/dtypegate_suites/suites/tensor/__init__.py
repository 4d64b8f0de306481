"""The `tensor` suite: a quantized tensor behaves like its values, and a module keeps its state."""

from dtypegate.authoring import Suite
from dtypegate_suites.suites.tensor import checks

SUITE = Suite(
    "tensor",
    "Copies, views, writes, casts and collectives of a quantized tensor give what they give on "
    "its values, or raise. A quantizer module keeps its state through them.",
    checks.CHECKS,
)
