"""From values to an amax, from that to a scale, and scales to and from memory.

Every operator is one IEEE float32 operation. Triton's `/` is not, hence `div_rn`.
"""

import triton
import triton.language as tl

from refquant import formats
from refquant.backends.triton.kernels.formats import (
    INFINITY_BITS,
    MAGNITUDE_MASK,
    bits_of,
    decode_fp8,
    encode_fp8,
    float_of,
    nearest_integer,
)
from refquant.backends.triton.kernels.tiles import below, ceil_div, places

LARGEST_FLOAT = tl.constexpr(formats.FLOAT32_MAX)
NAN_BITS = tl.constexpr(0x7FC00000)
NVFP4_RANGE = tl.constexpr(formats.NVFP4_RANGE)


@triton.jit
def divide(numerator: tl.constexpr, values):
    return tl.div_rn(tl.full(values.shape, numerator, tl.float32), values)


@triton.jit
def counted_magnitudes(values, V: tl.constexpr):
    """What counts towards an amax: FP8 leaves out NaN, and NVFP4's tensor amax infinity too."""
    magnitudes = tl.abs(values)
    kept = magnitudes <= LARGEST_FLOAT if V.rule.kind == "two_level" else magnitudes == magnitudes
    return tl.where(kept, magnitudes, 0.0)


@triton.jit
def larger_or_nan(a, b):
    return tl.maximum(a, b, propagate_nan=tl.PropagateNan.ALL)


@triton.jit
def block_amax(blocks, V: tl.constexpr, SM: tl.constexpr):
    """The amax of the block that each row of `blocks` belongs to.

    It is a float for FP8. Otherwise it is the float's bits, so that NaN is the largest.
    """
    if V.rule.kind == "amax" and not V.integer:
        largest = tl.max(counted_magnitudes(blocks, V), 1)
    elif SM == 0:  # The interpreter would call larger_or_nan once for each element.
        largest = tl.max(bits_of(blocks) & MAGNITUDE_MASK, 1)
    else:
        largest = bits_of(tl.reduce(tl.abs(blocks), 1, larger_or_nan))
    if V.block_rows > 1:
        down: tl.constexpr = V.tile_rows // V.block_rows
        squares = tl.reshape(largest, (down, V.block_rows, V.tile_cols // V.block_cols))
        shared = tl.broadcast_to(tl.max(squares, 1, keep_dims=True), squares.shape)
        largest = tl.reshape(shared, largest.shape)
    return largest


@triton.jit
def amax_multiplier(amax, V: tl.constexpr):
    amax = tl.maximum(amax, tl.full(amax.shape, V.rule.amax_epsilon, tl.float32))
    # An amax of zero or infinity gives a scale of one.
    scale = divide(V.max_value, tl.where((amax > 0) & (amax <= LARGEST_FLOAT), amax, V.max_value))
    scale = tl.where(scale > LARGEST_FLOAT, V.scale_cap, scale)
    if V.rule.pow2_scales:
        scale = float_of(bits_of(scale) & INFINITY_BITS)
    return scale


@triton.jit
def block_extents(blocks, V: tl.constexpr, SM: tl.constexpr):
    """How far each block reaches above zero, and below. Without zero points, its amax twice."""
    largest = block_amax(blocks, V, SM)
    if V.rule.kind == "range":
        above = bits_of(tl.max(tl.where(blocks > 0, blocks, 0.0), 1))
        below = bits_of(tl.max(tl.where(blocks < 0, -blocks, 0.0), 1))
        return tl.where(largest >= INFINITY_BITS, largest, above), below
    else:
        return largest, largest


@triton.jit
def integer_scale(above, below, V: tl.constexpr):
    """The multiplier, the stored scale, the zero point, and whether the scale is NaN."""
    is_nan = above >= INFINITY_BITS
    if V.rule.kind == "range":
        multiplier = amax_multiplier(float_of(above) * 0.5 + float_of(below) * 0.5, V)
        zero_point = tl.minimum(nearest_integer(float_of(below) * multiplier) - 128, 127)
    else:
        multiplier, zero_point = amax_multiplier(float_of(above), V), tl.zeros_like(above)
    stored = float_of(tl.where(is_nan, NAN_BITS, bits_of(divide(1.0, multiplier))))
    return multiplier, stored, tl.where(is_nan, 0, zero_point), is_nan


@triton.jit
def read_tensor_scale(given, V: tl.constexpr):
    """The multiplier of a per-tensor recipe, or NVFP4's G."""
    if V.rule.kind == "given":
        return tl.load(given)
    elif V.rule.kind == "fixed":
        multiplier = divide(1.0, tl.load(given))
        return tl.where(multiplier > LARGEST_FLOAT, LARGEST_FLOAT, multiplier)
    elif V.rule.kind == "amax" and V.per_tensor:
        return amax_multiplier(tl.load(given), V)
    elif V.rule.kind == "two_level":
        return nvfp4_tensor_scale(tl.load(given))
    else:
        return 1.0


@triton.jit
def store_tensor_scale(scales, multiplier, given, V: tl.constexpr):
    """A scale that the caller gave is stored as it came: 1 / (1 / scale) may differ."""
    if V.per_tensor:
        stored = tl.load(given) if V.rule.kind == "fixed" else divide(1.0, multiplier)
        tl.store(scales, stored, tl.program_id(0) == 0)


@triton.jit
def mx_scale(amax_bits, V: tl.constexpr):
    """The multiplier, the scale byte, and whether that is NaN. See ScaleRule."""
    ratio = bits_of(float_of(amax_bits) * V.rule.factor)
    exponent = tl.where(ratio <= V.rule.zero_up_to, 0, (ratio + V.rule.round_up) >> 23)
    is_nan = amax_bits >= INFINITY_BITS
    if V.rule.overflow_is_nan:
        is_nan |= exponent == 255
    byte = tl.where(is_nan, 255, tl.maximum(exponent - V.rule.shift, 0))
    # 2^(127 - byte) is normal: no finite amax gives byte 254.
    return float_of((254 - byte) << 23), byte.to(tl.uint8), is_nan


@triton.jit
def nvfp4_tensor_scale(amax):
    """G, which takes the tensor's amax to the largest code under the largest scale."""
    scale = divide(NVFP4_RANGE, amax)
    return tl.where((amax > 0) & (scale > 0), tl.minimum(scale, LARGEST_FLOAT), 1.0)


@triton.jit
def nvfp4_scale(amax_bits, tensor_scale, V: tl.constexpr, SM: tl.constexpr):
    """The multiplier, the scale byte, and whether that is NaN."""
    is_nan = amax_bits >= INFINITY_BITS
    ideal = float_of(amax_bits) * (tensor_scale * (1.0 / V.max_value))
    byte = encode_fp8(float_of(tl.where(is_nan, MAGNITUDE_MASK, bits_of(ideal))), 3, SM)
    multiplier = divide(1.0, scale_factor(byte, tensor_scale, V, SM))
    return tl.minimum(multiplier, LARGEST_FLOAT), byte, is_nan


@triton.jit
def scale_factor(stored, tensor_scale, V: tl.constexpr, SM: tl.constexpr):
    """What a code is multiplied by to dequantize it. Only NVFP4 has a tensor scale."""
    if V.scale_type == "kFloat8E4M3":
        return decode_fp8(stored, 3, SM) * divide(1.0, tensor_scale)
    elif V.scale_type == "kFloat8E8M0":
        byte = stored.to(tl.int32)
        return float_of(tl.where(byte == 255, MAGNITUDE_MASK, tl.maximum(byte << 23, 0x400000)))
    else:
        return stored


@triton.jit
def scale_pointers(scales, tile, V: tl.constexpr):
    """For each block in each row of a tile: the pointer to its scale, and two masks.

    The first mask selects the matrix's own scales, and the second those and the padding.
    """
    top, left, rows, cols = tile
    r, c = places(V.tile_rows, V.tile_cols // V.block_cols)
    first, width = ceil_div(left, V.block_cols), ceil_div(cols, V.block_cols)
    inside = below(r, top, rows) & below(c, first, width)
    if V.per_row:
        return scales + top + r, inside, inside
    elif V.column_major:
        height = ceil_div(rows, V.scale_rows)
        return scales + (first + c) * height + (top + r) // V.scale_rows, inside, inside
    elif V.swizzled:
        # Tiles of 128 x 4 scales, each stored as 32 x 4 x 4. Our tile lies in one row of them.
        corner = ((top >> 7) * ceil_div(width, 4) + (first >> 2)) * 512
        row = (top & 127).to(tl.int32) + r
        offsets = (c >> 2) * 512 + (row & 31) * 16 + (row >> 5) * 4 + (c & 3)
        return scales + corner + offsets, inside, below(c, first, ceil_div(width, 4) * 4)
    else:
        row = top + r if V.scale_rows == 1 else (top + r) // V.scale_rows
        return scales + first + row * width + c, inside, inside


@triton.jit
def load_scales(scales, tile, V: tl.constexpr):
    pointers, inside, _ = scale_pointers(scales, tile, V)
    return tl.load(pointers, inside)


@triton.jit
def store_scales(scales, stored, tile, V: tl.constexpr):
    pointers, inside, mask = scale_pointers(scales, tile, V)
    if V.swizzled:
        stored = tl.where(inside, stored, 0)
    if V.scale_rows > 1:  # The tile is one block.
        mask &= tl.arange(0, V.tile_rows) == 0
    tl.store(pointers, stored, mask)
