"""Splits a request into what a kernel is compiled for and what it is launched with."""

from __future__ import annotations

import struct
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch

from refquant.dtype import FROM_TORCH, DType
from refquant.formats import FORMATS
from refquant.granularity import cdiv
from refquant.kernel import MAX_ALIGNMENT, Request
from refquant.recipe import SWIZZLE_ROWS
from refquant.recipes.family import ScaleRule

Entry = Literal["amax", "quantize", "rowwise", "dequantize"]
# aligned: every row starts on a 16-byte border and is a whole number of 16-element runs.
# shifted: rows are dense, but start anywhere. strided: anything else.
Access = Literal["aligned", "shifted", "strided"]

NARROWEST_TILE, WIDEST_BLOCK = 128, 512


class Tuning(NamedTuple):
    """How a backend divides a matrix into tiles. Tiles are as wide as the rows, up to `widest`."""

    elements: int  # In a tile.
    widest: int
    warps: int
    run: int  # Consecutive elements that one thread holds.


class RowTuning(NamedTuple):
    """The tuning for a tile of one whole row. A row wider than `widest` takes several sweeps."""

    per_warp: int  # Elements per warp, until `most_warps` is reached.
    widest: int
    most_warps: int
    power_of_two: bool  # Whether the width and the number of warps must be one.

    def fitted(self, cols: int) -> Tuning:
        cols, run = min(cols, self.widest), 16
        if self.power_of_two:
            cols = _power_of_two(cols)
        passes = cdiv(cols, 32 * run)
        warps = min(cdiv(cols, self.per_warp), self.most_warps)
        elements = warps * cdiv(passes, warps) * 32 * run
        return Tuning(elements, elements, warps, run)


@dataclass(frozen=True)
class Variant:
    """The compile-time constants of a kernel, `V` in its source. None depends on the row count."""

    entry: Entry
    wide: str  # The high-precision type.
    access: Access
    columnwise: bool
    amax_given: bool
    # What is computed before it is quantized.
    producer: str
    weight: str  # Its type.
    residual: bool
    # The element format.
    bits: int
    integer: bool
    mantissa_bits: int
    max_value: float  # What an amax is scaled to.
    # The scales.
    rule: ScaleRule
    scale_type: str
    per_tensor: bool
    per_row: bool  # A block is then as wide as a tile.
    block_rows: int
    block_cols: int
    scale_rows: int  # Rows of elements to a row of scales.
    swizzled: bool
    column_major: bool
    scale_cap: float
    # The tiling.
    one_row: bool
    sweeps: bool  # A row is wider than the tile, so a thread block moves its tile along the row.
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


def needs_whole_rows(request: Request) -> bool:
    """Whether no element can be encoded before its whole row is read."""
    normalizes = request.producer is not None and request.producer.name == "rms_norm"
    return request.operation == "quantize" and (normalizes or request.recipe.per_row)


def _power_of_two(size: int) -> int:
    return 1 << (size - 1).bit_length()


def _name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def plan(entry: Entry, request: Request, tuning: Tuning, rows_tuning: RowTuning) -> Plan:
    recipe, producer = request.recipe, request.producer
    rows, cols, strides = request.rows, request.columns, request.strides
    block_cols, whole_rows = recipe.granularity.columns or 1, needs_whole_rows(request)
    # Treat the matrix as one long row if that gives the same bytes, so that narrow rows fill tiles.
    can_join = entry == "amax" or (not request.columnwise and recipe.can_join_rows(cols))
    one_row = can_join and producer is None and strides == (cols, 1)
    if one_row:
        rows, cols, tile_cols, strides = 1, rows * cols, tuning.elements, (0, 1)
    elif whole_rows and cols > WIDEST_BLOCK:
        tuning = rows_tuning.fitted(cols)
        tile_cols = tuning.elements
    else:
        widest = WIDEST_BLOCK if whole_rows else tuning.widest
        tile_cols = max(min(_power_of_two(cols), widest), NARROWEST_TILE, block_cols)

    # What an entry point does not read stays at its default, so that recipes share kernels.
    quantizes = entry in ("quantize", "rowwise")
    weight_dtype = (producer and producer.weight_dtype) or request.dtype
    variant = Variant(
        entry=entry,
        wide=_name(request.dtype),
        access=access(request),
        columnwise=quantizes and request.columnwise,
        amax_given=request.amax_given,
        producer=producer.name if producer else "none",
        weight=_name(weight_dtype),
        residual=producer is not None and producer.residual,
        bits=recipe.element.bits,
        integer=recipe.integer,
        mantissa_bits=0 if recipe.integer else FORMATS[recipe.element].mantissa_bits,
        max_value=recipe.reach,
        rule=recipe.rule if quantizes else ScaleRule(recipe.rule.kind),
        scale_type=recipe.scale_type.name,
        per_tensor=recipe.per_tensor,
        per_row=recipe.per_row,
        block_rows=recipe.granularity.rows or 1,
        block_cols=tile_cols if recipe.per_row else block_cols,
        scale_rows=recipe.granularity.scale_rows or 1,
        swizzled=entry != "amax" and recipe.swizzled,
        column_major=recipe.column_major,
        scale_cap=recipe.scale_cap(request.dtype),
        one_row=one_row,
        sweeps=whole_rows and cols > tile_cols,
        tile_rows=tuning.elements // tile_cols,
        tile_cols=tile_cols,
        warps=tuning.warps,
        run=tuning.run,
    )

    if quantizes and recipe.swizzled:
        down = cdiv(rows, SWIZZLE_ROWS) * SWIZZLE_ROWS // variant.tile_rows  # Padding too.
    else:
        down = cdiv(rows, variant.tile_rows)
    tiles = down if whole_rows else down * cdiv(cols, tile_cols)

    wide, scale = FROM_TORCH[request.dtype], FROM_TORCH[recipe.scale_dtype]
    codes, single = DType.kByte, DType.kFloat32
    if entry == "amax":
        return Plan(variant, tiles, (wide, single), (rows, cols, *strides, tiles))
    if entry == "dequantize":
        third = DType.kInt8 if "zero_points" in recipe.outputs else single
        return Plan(variant, tiles, (codes, scale, third, wide), (rows, cols))
    if entry == "rowwise":
        inputs = wide, FROM_TORCH[weight_dtype], wide
        (eps_bits,) = struct.unpack("i", struct.pack("f", producer.eps if producer else 0.0))
        sizes = rows, cols, *strides, eps_bits
        return Plan(variant, tiles, (*inputs, codes, scale, DType.kInt8, single, single), sizes)
    operands = (wide, codes, scale, codes, scale, single, single)
    return Plan(variant, tiles, operands, (rows, cols, *strides))
