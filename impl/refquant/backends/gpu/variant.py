"""Splits a request into what a kernel is compiled for and what it is launched with."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

from refquant.dtype import FROM_TORCH, DType
from refquant.granularity import cdiv
from refquant.kernel import MAX_ALIGNMENT, Request
from refquant.recipe import SWIZZLE_ROWS
from refquant.recipes.family import ScaleRule

Entry = Literal["amax", "quantize", "dequantize"]
# aligned: every row starts on a 16-byte border and is a whole number of 16-element runs.
# shifted: rows are dense, but start anywhere. strided: anything else.
Access = Literal["aligned", "shifted", "strided"]

NARROWEST_TILE = 128


class Tuning(NamedTuple):
    """How a backend shares out a matrix. Tiles are as wide as the rows, up to `widest`."""

    elements: int  # In a tile.
    widest: int
    warps: int
    run: int  # Consecutive elements that one thread holds.


@dataclass(frozen=True)
class Variant:
    """The compile-time constants of a kernel, `V` in its source. None depends on the row count."""

    entry: Entry
    wide: str  # The high-precision type.
    access: Access
    columnwise: bool
    amax_given: bool
    # The element format.
    bits: int
    mantissa_bits: int
    max_value: float
    # The scales.
    rule: ScaleRule
    scale_type: str
    per_tensor: bool
    block_rows: int
    block_cols: int
    scale_rows: int  # Rows of elements to a row of scales.
    swizzled: bool
    scale_cap: float
    # The tiling.
    one_row: bool
    tile_rows: int
    tile_cols: int
    warps: int
    run: int


class Plan(NamedTuple):
    """One launch. The kernel takes a pointer for each operand and then the sizes."""

    variant: Variant
    tiles: int
    operands: tuple[DType, ...]
    sizes: tuple[int, ...]


def access(request: Request) -> Access:
    row_stride, col_stride = request.strides
    if col_stride != 1:
        return "strided"
    whole_vectors = row_stride % 8 == 0 and request.columns % 16 == 0
    return "aligned" if whole_vectors and request.alignment == MAX_ALIGNMENT else "shifted"


def plan(entry: Entry, request: Request, tuning: Tuning) -> Plan:
    recipe = request.recipe
    rows, cols = request.rows, request.columns
    # Where that changes no byte, the rows are read as one. Narrow ones then fill the tiles.
    can_join = entry == "amax" or (not request.columnwise and recipe.can_join_rows(cols))
    one_row = can_join and request.strides == (cols, 1)
    if one_row:
        rows, cols, tile_cols = 1, rows * cols, tuning.elements
        strides = (0, 1)
    else:
        tile_cols = min(max(1 << (cols - 1).bit_length(), NARROWEST_TILE), tuning.widest)
        strides = request.strides

    # What an entry point does not read stays at its default, so that recipes share kernels.
    quantizes = entry == "quantize"
    variant = Variant(
        entry=entry,
        wide=str(request.dtype).removeprefix("torch."),
        access=access(request),
        columnwise=quantizes and request.columnwise,
        amax_given=request.amax_given,
        bits=recipe.element.bits,
        mantissa_bits=recipe.format.mantissa_bits,
        max_value=recipe.format.max,
        rule=recipe.rule if quantizes else ScaleRule(recipe.rule.kind),
        scale_type=recipe.scale_type.name,
        per_tensor=recipe.per_tensor,
        block_rows=recipe.granularity.rows or 1,
        block_cols=recipe.granularity.columns or 1,
        scale_rows=recipe.granularity.scale_rows or 1,
        swizzled=entry != "amax" and recipe.swizzled,
        scale_cap=recipe.scale_cap(request.dtype),
        one_row=one_row,
        tile_rows=tuning.elements // tile_cols,
        tile_cols=tile_cols,
        warps=tuning.warps,
        run=tuning.run,
    )

    if quantizes and recipe.swizzled:
        down = cdiv(rows, SWIZZLE_ROWS) * SWIZZLE_ROWS // variant.tile_rows  # Padding too.
    else:
        down = cdiv(rows, variant.tile_rows)
    tiles = down * cdiv(cols, tile_cols)

    wide, scale = FROM_TORCH[request.dtype], FROM_TORCH[recipe.scale_dtype]
    codes, single = DType.kByte, DType.kFloat32
    if entry == "amax":
        return Plan(variant, tiles, (wide, single), (rows, cols, *strides, tiles))
    if entry == "dequantize":
        return Plan(variant, tiles, (codes, scale, single, wide), (rows, cols))
    operands = (wide, codes, scale, codes, scale, single, single)
    return Plan(variant, tiles, operands, (rows, cols, *strides))
