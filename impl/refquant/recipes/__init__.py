"""The families of recipes, one a file. Other code reads a recipe's properties, never its name."""

from refquant.recipes import fp8_block, fp8_current, fp8_delayed, fp8_static, integer, mx, nvfp4

FAMILIES = {
    family.name: family
    for family in (
        fp8_delayed.FAMILY,
        fp8_current.FAMILY,
        fp8_static.FAMILY,
        fp8_block.FAMILY,
        mx.FAMILY,
        nvfp4.FAMILY,
        integer.SYMMETRIC,
        integer.ASYMMETRIC,
    )
}
