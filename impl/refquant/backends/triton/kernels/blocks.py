"""From a tile of float32 values to its codes and scales."""

import triton
import triton.language as tl

from refquant.backends.triton.kernels.formats import encode_fp4, encode_fp8, nearest_integer
from refquant.backends.triton.kernels.scales import (
    amax_multiplier,
    block_extents,
    divide,
    integer_scale,
    mx_scale,
    nvfp4_scale,
    store_scales,
)
from refquant.backends.triton.kernels.tiles import dense_pointers


@triton.jit
def encode_blocks(
    blocks, above, below, tile, tensor_scale, scales, zero_points, V: tl.constexpr, SM: tl.constexpr
):
    """Stores the scales for these extents, and returns the codes. A row of `blocks` is a block."""
    if V.integer:
        multiplier, stored, zero_point, is_nan = integer_scale(above, below, V)
        store_scales(scales, stored, tile, V)
        codes = nearest_integer(blocks * multiplier[:, None])
        if V.rule.kind == "range":
            store_scales(zero_points, zero_point.to(tl.int8), tile, V)
            codes = tl.minimum(tl.maximum(codes + zero_point[:, None], -128), 127)
        return tl.where(is_nan[:, None], 0, codes).to(tl.uint8)
    elif V.rule.kind == "amax":
        multiplier = amax_multiplier(above, V)
        store_scales(scales, divide(1.0, multiplier), tile, V)
        return encode_fp8(blocks * multiplier[:, None], V.mantissa_bits, SM)
    else:
        if V.rule.kind == "exponent":
            multiplier, stored, is_nan = mx_scale(above, V)
        else:
            multiplier, stored, is_nan = nvfp4_scale(above, tensor_scale, V, SM)
        store_scales(scales, stored, tile, V)
        scaled = blocks * multiplier[:, None]
        if V.bits == 4:
            return encode_fp4(scaled, is_nan[:, None])
        else:
            return tl.where(is_nan[:, None], 0, encode_fp8(scaled, V.mantissa_bits, SM))


@triton.jit
def encode_tile(values, tile, tensor_scale, scales, zero_points, V: tl.constexpr, SM: tl.constexpr):
    """`encode_blocks` for a tile that contains whole blocks, or has one scale for the tensor."""
    if V.per_tensor:
        return encode_fp8(values * tensor_scale, V.mantissa_bits, SM)
    else:
        blocks = tl.reshape(values, (V.tile_rows * V.tile_cols // V.block_cols, V.block_cols))
        above, below = block_extents(blocks, V, SM)
        return encode_blocks(blocks, above, below, tile, tensor_scale, scales, zero_points, V, SM)


@triton.jit
def store_codes(codes, encoded, tile, V: tl.constexpr, WHOLE: tl.constexpr):
    pointers, mask = dense_pointers(codes, tile, V, 8 // V.bits, WHOLE)
    tl.store(pointers, tl.reshape(encoded, mask.shape), mask)
