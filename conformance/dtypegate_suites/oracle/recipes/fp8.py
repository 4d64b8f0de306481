"""FP8 with a scale for the tensor, each row or each block. The defaults are TE's."""

from __future__ import annotations

from dtypegate_suites.oracle.float_scales import scale_options, symmetric_recipe
from dtypegate_suites.oracle.formats import ELEMENTS
from dtypegate_suites.oracle.options import Family, Option, blocks, elements, number, shared_options
from dtypegate_suites.oracle.recipe import Options, Recipe
from dtypegate_suites.oracle.storage import ROW, TENSOR, Block


def _options(scale_cap: str) -> dict[str, Option]:
    return {
        "element": elements("e4m3", "e5m2", "e4m3fnuz", "e5m2fnuz"),
        "max": number("largest", "224", "240"),
        **scale_options(scale_cap=scale_cap),
        **shared_options(bits=8),
    }


def _build(options: Options, block: Block) -> Recipe:
    largest = None if options["max"] == "largest" else float(options["max"])
    return symmetric_recipe(options, ELEMENTS[options["element"]], block, largest)


FAMILIES = (
    Family("fp8-current", _options("float32"), lambda options: _build(options, TENSOR)),
    Family("fp8-row", _options("input"), lambda options: _build(options, ROW)),
    Family(
        "fp8-block",
        {"block": blocks("1x128", "128x128"), **_options("input")},
        lambda options: _build(options, Block.parse(options["block"])),
    ),
)
