"""torch's FP8 and INT8 GEMMs, and the operands that they take."""

from __future__ import annotations

import functools
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from refquant._torch_internals import int_mm, scaled_mm
from refquant.formats import E4M3, FLOAT32, FP8, INT8
from refquant.granularity import Shape, matrix_shape
from refquant.recipe import Part, Recipe

_TILE = 16  # K and N must be multiples of it.
_FEWEST_INT8_ROWS = 17
_LONGEST_INT8_SUM = 1 << 15  # With zero points, a longer one could overflow int32.


class Operand(NamedTuple):
    recipe: Recipe
    shape: Shape
    codes: Tensor
    scales: Tensor
    third: Tensor | None

    @property
    def matrix(self) -> Tensor:
        codes = self.codes.view(matrix_shape(self.shape)).view(self.recipe.element.to_torch())
        return codes.clone() if codes.data_ptr() % 16 else codes

    @property
    def grid(self) -> Tensor:
        return self.scales.view(self.recipe.granularity.scale_grid(self.shape))

    @property
    def by_row(self) -> Tensor:
        """The scales, with a row for each row of codes."""
        rows, height = matrix_shape(self.shape)[0], self.recipe.granularity.block(self.shape)[0]
        return self.grid if height == 1 else self.grid.repeat_interleave(height, 0)[:rows]


@functools.cache
def gemms(device: torch.device) -> frozenset[str]:
    """The GEMMs that a device has."""
    if device.type != "cuda" or torch.version.hip:
        return frozenset()
    capability = torch.cuda.get_device_capability(device)
    version = tuple(map(int, str(torch.version.cuda).split(".")))
    has = {
        "int8": capability >= (8, 0),
        "fp8": capability >= (8, 9),
        "fp8 rows": capability == (9, 0),
        "fp8 blocks": capability == (9, 0) and version >= (12, 9),
    }
    return frozenset(name for name, found in has.items() if found)


def multiply(a: Operand, b: Operand, out_dtype: torch.dtype) -> Tensor | None:
    """The product as a matrix, or None if no GEMM of this device takes the operands."""
    has, (rows, depth), columns = gemms(a.codes.device), matrix_shape(a.shape), b.shape[0]
    if not has or not rows * depth * columns or depth % _TILE or columns % _TILE:
        return None
    if len(b.shape) > 2 or any(x.recipe.stacked or x.recipe.scale_type != FLOAT32 for x in (a, b)):
        return None
    elements = {a.recipe.element, b.recipe.element}
    widths = {min(x.recipe.granularity.block(x.shape)[1], depth) for x in (a, b)}
    if elements == {INT8} and "int8" in has and widths == {depth} and depth <= _LONGEST_INT8_SUM:
        return _rescaled(_int8_sums(a, b), a, b, out_dtype)
    if not elements <= {*FP8} or E4M3 not in elements or "fp8" not in has:
        return None
    if widths == {depth}:
        return _fp8_rows(a, b, out_dtype, has)
    if widths == {128} and not depth % 128 and elements == {E4M3} and "fp8 blocks" in has:
        return _fp8_blocks(a, b, out_dtype)
    return None


def _rescaled(sums: Tensor, a: Operand, b: Operand, out_dtype: torch.dtype) -> Tensor:
    scaled = sums * a.by_row
    return torch.mul(scaled, b.by_row.T, out=scaled.new_empty(scaled.shape, dtype=out_dtype))


def _int8_sums(a: Operand, b: Operand) -> Tensor:
    left, right = a.matrix, b.matrix
    missing = _FEWEST_INT8_ROWS - len(left)
    sums: Tensor = int_mm(pad(left, (0, 0, 0, missing)) if missing > 0 else left, right.T)
    sums = sums[: len(left)]
    # With zero points y and z: sum((p - y) * (q - z)) = sum(p * q) - z * sum(p) - y * sum(q - z).
    if b.third is not None:
        sums -= left.sum(1, keepdim=True, dtype=torch.int32) * b.third.view(1, -1)
    if a.third is not None:
        totals = right.sum(1, dtype=torch.int32)
        if b.third is not None:
            totals -= b.third.view(-1).int() * right.shape[1]
        sums -= a.third.view(-1, 1) * totals
    return sums


def _fp8_rows(a: Operand, b: Operand, out_dtype: torch.dtype, has: frozenset[str]) -> Tensor:
    product: Tensor
    if a.recipe.per_tensor and b.recipe.per_tensor:
        product = scaled_mm(a.matrix, b.matrix.T, a.scales[0], b.scales[0], out_dtype=out_dtype)
    elif "fp8 rows" in has and out_dtype is torch.bfloat16 and b.recipe.element is E4M3:
        scales = _dense(a.by_row), _dense(b.by_row.T)
        product = scaled_mm(a.matrix, b.matrix.T, *scales, out_dtype=out_dtype)
    else:
        one = a.scales.new_ones(())
        sums = scaled_mm(a.matrix, b.matrix.T, one, one, out_dtype=torch.float32)
        product = _rescaled(sums, a, b, out_dtype)
    return product


def _fp8_blocks(a: Operand, b: Operand, out_dtype: torch.dtype) -> Tensor:
    left, scales = a.matrix, a.by_row
    rows, depth = left.shape
    if missing := -rows % 4:  # cuBLAS reads each column of scales in vectors.
        left = pad(left.view(torch.uint8), (0, 0, 0, missing)).view(left.dtype)
        scales = pad(scales, (0, 0, 0, missing))
    # For any other K, torch reads the scales of 128x128 blocks at the wrong stride.
    square = b.recipe.granularity.rows == 128 and not depth % 512 and not b.shape[0] % 128
    b_scales = _dense(b.grid).T if square else _dense(b.by_row.T)
    product: Tensor = scaled_mm(left, b.matrix.T, _dense(scales.T).T, b_scales, out_dtype=out_dtype)
    return product[:rows]


def _dense(scales: Tensor) -> Tensor:
    """The scales, aligned for cuBLAS and with dense strides, which torch checks even for size 1."""
    spec = Part.dense(scales.shape, scales.dtype)
    if spec.lays_out(scales) and not scales.data_ptr() % 16:
        return scales.as_strided(spec.shape, spec.strides)
    return spec.new(scales).copy_(scales)
