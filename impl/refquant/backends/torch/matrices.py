"""Quantizes and dequantizes a matrix, piece by piece."""

from __future__ import annotations

import torch
from torch import Tensor

from refquant.backends.torch import codes as layout
from refquant.backends.torch import scales as scaling
from refquant.backends.torch.pieces import pieces
from refquant.formats import FLOAT32, FLOAT32_MAX, FP8
from refquant.granularity import Shape, cdiv
from refquant.kernel import Outputs, Request
from refquant.recipe import Part, Recipe


def quantize(request: Request, x: Tensor, given: Tensor | None, history: Tensor | None) -> Outputs:
    recipe, transposed = request.recipe, (request.columns, request.rows)
    matrix = x.detach().reshape(request.rows, request.columns)
    if recipe.per_tensor and recipe.scale_type is FLOAT32:
        rows = _quantize_whole(matrix, request, given, history)
        if not request.columnwise:
            return rows, None
        codes = Part.dense(transposed, torch.uint8).new(x).copy_(rows["codes"].view(matrix.shape).T)
        return rows, rows | {"codes": codes}

    amax = None
    if recipe.needs_tensor_amax:
        amax = _tensor_amax(matrix, finite_only=True) if given is None else given.clone()
    rows = _quantize_blocks(matrix, request.shape, request, amax)
    columns = _quantize_blocks(matrix.T, transposed, request, amax) if request.columnwise else None
    return rows, columns


def _widened(piece: Tensor) -> Tensor:
    """A float32 copy, which may be written to."""
    return piece.to(torch.float32, memory_format=torch.contiguous_format, copy=True)


def _tensor_amax(matrix: Tensor, *, finite_only: bool) -> Tensor:
    amax = matrix.new_zeros(1, dtype=torch.float32)
    for piece in pieces(matrix.shape, matrix.device):
        magnitudes = _widened(piece.of(matrix)).abs_()
        amax = amax.maximum(magnitudes.nan_to_num_(0.0, 0.0 if finite_only else torch.inf).amax())
    return amax


def _quantize_whole(
    matrix: Tensor, request: Request, given: Tensor | None, history: Tensor | None
) -> dict[str, Tensor]:
    recipe = request.recipe
    if recipe.rule.kind == "fixed":
        assert given is not None
        stored, multiplier = given.clone(), scaling.divide(1.0, given).clamp_(max=FLOAT32_MAX)
    else:
        seen = _tensor_amax(matrix, finite_only=False)
        if history is not None:
            history[:1] = history[:1].fmax(seen)
        multiplier = scaling.amax_scale(seen, recipe, matrix.dtype) if given is None else given
        stored = scaling.divide(1.0, multiplier)
    codes = recipe.output_specs(request.shape)["codes"].new(matrix)
    for piece in pieces(matrix.shape, matrix.device):
        scaled = _widened(piece.of(matrix)).mul_(multiplier)
        piece.of(codes.view(matrix.shape)).copy_(layout.encode(scaled, recipe.element))
    return {"codes": codes, "scales": stored}


def _to_blocks(matrix: Tensor, block: tuple[int, int]) -> Tensor:
    padded = layout.pad_to(matrix, block)
    rows, columns = padded.shape
    return padded.view(rows // block[0], block[0], columns // block[1], block[1])


def _from_blocks(blocks: Tensor, rows: int, columns: int) -> Tensor:
    return blocks.flatten(2).flatten(0, 1)[:rows, :columns]


def _code_matrix(codes: Tensor, recipe: Recipe, rows: int, columns: int) -> Tensor:
    return codes.view(torch.uint8).view(rows, cdiv(columns, 2) if recipe.packed else columns)


def _quantize_blocks(
    matrix: Tensor, shape: Shape, request: Request, amax: Tensor | None
) -> dict[str, Tensor]:
    recipe, (rows, columns) = request.recipe, matrix.shape
    block = recipe.granularity.block(shape)
    parts = {name: spec.new(matrix) for name, spec in recipe.output_specs(shape).items()}
    codes = _code_matrix(parts["codes"], recipe, rows, columns)
    grid = cdiv(rows, block[0]), cdiv(columns, block[1])
    scales = matrix.new_empty(grid, dtype=recipe.scale_dtype)

    for piece in pieces(matrix.shape, matrix.device, block):
        values = _widened(piece.of(matrix))
        blocks = _to_blocks(values, block)
        stored, multiplier, zero_points = scaling.block_scales(blocks, recipe, matrix.dtype, amax)
        piece.of(scales, block).copy_(stored)
        multiplier = multiplier[:, None, :, None]
        blocks.mul_(multiplier)
        if zero_points is not None:
            piece.of(parts["zero_points"].view(grid), block).copy_(zero_points)
            blocks.round_().add_(zero_points[:, None, :, None])
        encoded = layout.encode(blocks, recipe.element)
        if recipe.element not in FP8 or recipe.scale_type is not FLOAT32:
            encoded.mul_(~multiplier.isnan())
        encoded = _from_blocks(encoded, *values.shape)
        if recipe.packed:
            piece.of(codes, (1, 2)).copy_(layout.pack_nibbles(encoded))
        else:
            piece.of(codes).copy_(encoded)

    if recipe.granularity.repeated:
        scales = scales.repeat_interleave(block[0], dim=0)[:rows]
    if recipe.swizzled:
        scales = layout.swizzle(scales)
    parts["scales"].view(scales.shape).copy_(scales)
    return parts if amax is None else parts | {"amax": amax}


def dequantize(request: Request, codes: Tensor, scales: Tensor, third: Tensor | None) -> Tensor:
    recipe, rows, columns = request.recipe, request.rows, request.columns
    result = Part.dense(request.shape, request.dtype).new(codes)
    if not result.numel():
        return result
    codes, table = _code_matrix(codes, recipe, rows, columns), layout.table(recipe.element, codes)
    grid = recipe.granularity.scale_grid(request.shape)
    scales = layout.unswizzle(scales, *grid) if recipe.swizzled else scales.view(grid)
    amax, zero_points = (third, None) if "amax" in recipe.outputs else (None, third)
    height, width = recipe.granularity.block(request.shape)
    block = 1 if recipe.granularity.repeated else height, width

    for piece in pieces((rows, columns), codes.device, (1, 2) if recipe.per_tensor else block):
        target = piece.of(result.view(rows, columns))
        if recipe.packed:
            own = layout.unpack_nibbles(piece.of(codes, (1, 2)))[:, : target.shape[1]]
        else:
            own = piece.of(codes)
        factors = scaling.decode_scales(piece.of(scales, block), recipe.scale_type, amax)
        values = table[own.int()].contiguous()
        blocks = _to_blocks(values, (1, target.shape[1]) if recipe.per_tensor else block)
        if zero_points is not None:
            blocks.sub_(piece.of(zero_points.view(grid), block)[:, None, :, None])
        blocks.mul_(factors[:, None, :, None])
        if zero_points is not None:  # The last code may lie half a step past the largest value.
            blocks.clamp_(torch.finfo(request.dtype).min, torch.finfo(request.dtype).max)
        target.copy_(_from_blocks(blocks, *target.shape))
    return result
