"""The families of recipes, one a file. Other code reads a recipe's properties, never its name."""

from refquant.recipes import fp8_block, fp8_current, fp8_delayed, mx, nvfp4

FAMILIES = {
    module.FAMILY.name: module.FAMILY for module in (fp8_delayed, fp8_current, fp8_block, mx, nvfp4)
}
