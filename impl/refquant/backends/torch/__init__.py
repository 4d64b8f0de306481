"""The torch backend: every recipe on any device, as the arithmetic is written down."""

from __future__ import annotations

import functools

import torch
from torch import Tensor

from refquant.backends.torch import codes as layout
from refquant.backends.torch import scales as scaling
from refquant.formats import FLOAT32_MAX
from refquant.kernel import DequantizeLaunch, Kernel, Outputs, QuantizeLaunch, Request
from refquant.recipe import Recipe, Shape, cdiv


def tensor_amax(values: Tensor, *, finite_only: bool) -> Tensor:
    """The largest magnitude, without NaN, as float32 (1,)."""
    if values.numel() == 0:
        return values.new_zeros(1, dtype=torch.float32)
    magnitudes = values.abs().nan_to_num_(0.0, 0.0 if finite_only else torch.inf)
    return magnitudes.amax().float().view(1)


def _to_blocks(matrix: Tensor, block: tuple[int, int]) -> Tensor:
    padded = layout.pad_to(matrix, block)
    rows, columns = padded.shape
    return padded.reshape(rows // block[0], block[0], columns // block[1], block[1])


def _from_blocks(blocks: Tensor, rows: int, columns: int) -> Tensor:
    return blocks.flatten(2).flatten(0, 1)[:rows, :columns]


def _block_scales(blocks: Tensor, request: Request, amax: Tensor | None) -> tuple[Tensor, Tensor]:
    """Each block's stored scale, and what its elements are multiplied by."""
    recipe = request.recipe
    magnitudes = blocks.abs()
    if recipe.scaling == "block":
        block_amax = magnitudes.nan_to_num_(0.0, torch.inf).amax((1, 3))
        multiplier = scaling.fp8_scale(block_amax, recipe, request.dtype)
        return scaling.divide(1.0, multiplier), multiplier
    if amax is None:
        stored = scaling.e8m0_bytes(magnitudes.amax((1, 3)), recipe.rule)
        return stored, scaling.divide(1.0, scaling.decode_e8m0(stored))
    stored = scaling.nvfp4_bytes(magnitudes.amax((1, 3)), amax)
    return stored, scaling.divide(1.0, scaling.decode_nvfp4(stored, amax)).clamp_(max=FLOAT32_MAX)


def _quantize_blocks(
    matrix: Tensor, block: tuple[int, int], shape: Shape, request: Request, amax: Tensor | None
) -> tuple[Tensor, Tensor]:
    recipe = request.recipe
    rows, columns = matrix.shape
    blocks = _to_blocks(matrix, block)
    scales, multiplier = _block_scales(blocks, request, amax)
    multiplier = multiplier[:, None, :, None]
    codes = layout.encode(blocks * multiplier, recipe.format).masked_fill_(multiplier.isnan(), 0)
    codes = _from_blocks(codes, rows, columns)
    if recipe.packed:
        codes = layout.pack_nibbles(codes)
    if recipe.scaling == "nvfp4":
        scales = scales.repeat_interleave(block[0], dim=0)[:rows]
    if recipe.swizzled:
        scales = layout.swizzle(scales)
    return _compact(codes, recipe.codes_shape(shape)), _compact(scales, recipe.scales_shape(shape))


def _compact(values: Tensor, shape: Shape, dtype: torch.dtype | None = None) -> Tensor:
    """A new tensor with the strides that the fake operators promise, and no padding behind it."""
    result = values.new_empty(shape, dtype=dtype)
    result.view(values.shape).copy_(values)
    return result


def _quantize(request: Request, x: Tensor, given: Tensor | None, history: Tensor | None) -> Outputs:
    recipe, transposed = request.recipe, (request.columns, request.rows)
    matrix = x.detach().reshape(request.rows, request.columns).float()
    if recipe.block is None:
        seen = tensor_amax(matrix, finite_only=False)
        if history is not None:
            history[:1] = history[:1].fmax(seen)
        scale = scaling.fp8_scale(seen, recipe, x.dtype) if given is None else given
        codes, scales = layout.encode(matrix * scale, recipe.format), scaling.divide(1.0, scale)
        if not request.columnwise:
            return _compact(codes, request.shape), scales, None, None, None
        return _compact(codes, request.shape), scales, None, _compact(codes.T, transposed), scales

    amax = None
    if recipe.scaling == "nvfp4":
        amax = tensor_amax(matrix, finite_only=True) if given is None else given.clone()
    codes, scales = _quantize_blocks(matrix, recipe.block, request.shape, request, amax)
    if not request.columnwise:
        return codes, scales, amax, None, None
    return codes, scales, amax, *_quantize_blocks(matrix.T, recipe.block, transposed, request, amax)


def _decoded_scales(recipe: Recipe, shape: Shape, scales: Tensor, amax: Tensor | None) -> Tensor:
    grid = recipe.scale_grid(shape)
    scales = layout.unswizzle(scales, *grid) if recipe.swizzled else scales.view(grid)
    if amax is not None:
        return scaling.decode_nvfp4(scales, amax)
    return scaling.decode_e8m0(scales) if recipe.scaling == "mx" else scales


def _dequantize(request: Request, codes: Tensor, scales: Tensor, amax: Tensor | None) -> Tensor:
    recipe, rows, columns = request.recipe, request.rows, request.columns
    if recipe.packed:
        codes = layout.unpack_nibbles(codes.view(rows, cdiv(columns, 2)))[:, :columns]
    values = layout.decode(codes.reshape(rows, columns), recipe.format)
    scales = _decoded_scales(recipe, request.shape, scales, amax)
    if recipe.block is None:
        values *= scales
    else:
        block = (1, recipe.block[1]) if recipe.scaling == "nvfp4" else recipe.block
        values = _from_blocks(_to_blocks(values, block) * scales[:, None, :, None], rows, columns)
    return _compact(values, request.shape, request.dtype)


class TorchKernel(Kernel):
    name = "torch"

    def reject_reason(self, request: Request) -> str | None:
        return None

    def priority(self, request: Request) -> int:
        return 0

    def prepare_quantize(self, request: Request) -> QuantizeLaunch:
        return functools.partial(_quantize, request)

    def prepare_dequantize(self, request: Request) -> DequantizeLaunch:
        return functools.partial(_dequantize, request)


KERNELS = (TorchKernel(),)
