"""The torch backend: every recipe on any device, as the arithmetic is written down."""

from __future__ import annotations

import functools

import torch
from torch import Tensor

from refquant.backends.torch import codes as layout
from refquant.backends.torch import scales as scaling
from refquant.formats import E2M1, E4M3, E8M0, FLOAT32, FLOAT32_MAX, FORMATS, FP8
from refquant.granularity import PER_TENSOR, Shape, cdiv
from refquant.kernel import DequantizeLaunch, Kernel, Outputs, QuantizeLaunch, Request, Support
from refquant.recipe import SCALE_LAYOUTS

SUPPORTS = {
    "given": Support(FP8, [FLOAT32], [PER_TENSOR]),
    "amax": Support(FP8, [FLOAT32], None),
    "exponent": Support(FORMATS, [E8M0], None, SCALE_LAYOUTS),
    "two_level": Support(
        [E2M1], [E4M3], None, SCALE_LAYOUTS, outputs=[("codes", "scales", "amax")]
    ),
}


def _to_blocks(matrix: Tensor, block: tuple[int, int]) -> Tensor:
    padded = layout.pad_to(matrix, block)
    rows, columns = padded.shape
    return padded.reshape(rows // block[0], block[0], columns // block[1], block[1])


def _from_blocks(blocks: Tensor, rows: int, columns: int) -> Tensor:
    return blocks.flatten(2).flatten(0, 1)[:rows, :columns]


def _block_scales(blocks: Tensor, request: Request, amax: Tensor | None) -> tuple[Tensor, Tensor]:
    """Each block's stored scale, and what its elements are multiplied by."""
    recipe, magnitudes = request.recipe, blocks.abs()
    if recipe.rule.kind == "amax":
        block_amax = magnitudes.nan_to_num_(0.0, torch.inf).amax((1, 3))
        multiplier = scaling.fp8_scale(block_amax, recipe, request.dtype)
        return scaling.divide(1.0, multiplier), multiplier
    if recipe.rule.kind == "exponent":
        stored = scaling.e8m0_bytes(magnitudes.amax((1, 3)), recipe.rule)
    else:
        assert amax is not None
        stored = scaling.e4m3_bytes(magnitudes.amax((1, 3)), amax)
    scales = scaling.decode_scales(stored, recipe.scale_type, amax)
    return stored, scaling.divide(1.0, scales).clamp_(max=FLOAT32_MAX)


def _quantize_blocks(
    matrix: Tensor, shape: Shape, request: Request, amax: Tensor | None
) -> dict[str, Tensor]:
    recipe, (rows, columns) = request.recipe, matrix.shape
    blocks = _to_blocks(matrix, recipe.granularity.block(shape))
    scales, multiplier = _block_scales(blocks, request, amax)
    multiplier = multiplier[:, None, :, None]
    codes = layout.encode(blocks * multiplier, recipe.format).masked_fill_(multiplier.isnan(), 0)
    codes = _from_blocks(codes, rows, columns)
    if recipe.packed:
        codes = layout.pack_nibbles(codes)
    if recipe.granularity.repeated:
        scales = scales.repeat_interleave(blocks.shape[1], dim=0)[:rows]
    if recipe.swizzled:
        scales = layout.swizzle(scales)
    parts, specs = {"codes": codes, "scales": scales}, recipe.output_specs(shape)
    parts = {name: _compact(part, *specs[name]) for name, part in parts.items()}
    return parts if amax is None else parts | {"amax": amax}


def _compact(values: Tensor, shape: Shape, dtype: torch.dtype | None = None) -> Tensor:
    """A new tensor with the strides that the fake operators promise, and no padding behind it."""
    result = values.new_empty(shape, dtype=dtype)
    result.view(values.shape).copy_(values)
    return result


def _quantize(request: Request, x: Tensor, given: Tensor | None, history: Tensor | None) -> Outputs:
    recipe, transposed = request.recipe, (request.columns, request.rows)
    matrix = x.detach().reshape(request.rows, request.columns).float()
    if recipe.per_tensor and recipe.scale_type is FLOAT32:
        seen = scaling.tensor_amax(matrix, finite_only=False)
        if history is not None:
            history[:1] = history[:1].fmax(seen)
        scale = scaling.fp8_scale(seen, recipe, x.dtype) if given is None else given
        codes = layout.encode(matrix * scale, recipe.format)
        rows = {"codes": _compact(codes, request.shape), "scales": scaling.divide(1.0, scale)}
        return rows, rows | {"codes": _compact(codes.T, transposed)} if request.columnwise else None

    amax = None
    if recipe.needs_tensor_amax:
        amax = scaling.tensor_amax(matrix, finite_only=True) if given is None else given.clone()
    rows = _quantize_blocks(matrix, request.shape, request, amax)
    columns = _quantize_blocks(matrix.T, transposed, request, amax) if request.columnwise else None
    return rows, columns


def _dequantize(request: Request, codes: Tensor, scales: Tensor, amax: Tensor | None) -> Tensor:
    recipe, rows, columns = request.recipe, request.rows, request.columns
    if recipe.packed:
        codes = layout.unpack_nibbles(codes.view(rows, cdiv(columns, 2)))[:, :columns]
    values = layout.decode(codes.reshape(rows, columns), recipe.format)
    if recipe.per_tensor and recipe.scale_type is FLOAT32:
        return _compact(values.mul_(scales), request.shape, request.dtype)
    grid = recipe.granularity.scale_grid(request.shape)
    scales = layout.unswizzle(scales, *grid) if recipe.swizzled else scales.view(grid)
    scales = scaling.decode_scales(scales, recipe.scale_type, amax)
    height, width = recipe.granularity.block(request.shape)
    blocks = _to_blocks(values, (1 if recipe.granularity.repeated else height, width))
    values = _from_blocks(blocks * scales[:, None, :, None], rows, columns)
    return _compact(values, request.shape, request.dtype)


class TorchKernel(Kernel):
    name = "torch"
    supports = SUPPORTS

    def prepare_quantize(self, request: Request) -> QuantizeLaunch:
        return functools.partial(_quantize, request)

    def prepare_dequantize(self, request: Request) -> DequantizeLaunch:
        return functools.partial(_dequantize, request)


KERNELS = (TorchKernel(),)
