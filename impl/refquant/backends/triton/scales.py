"""From an amax to a scale, from a stored scale to a factor, and where scales are stored.

Every operator is one IEEE float32 operation. Triton's `/` is not, hence `div_rn`.
"""

import triton
import triton.language as tl

from refquant import formats
from refquant.backends.triton.formats import (
    INFINITY_BITS,
    MAGNITUDE_MASK,
    bits_of,
    decode_fp8,
    encode_fp8,
    float_of,
)

LARGEST_FLOAT = tl.constexpr(formats.FLOAT32_MAX)
NVFP4_RANGE = tl.constexpr(formats.NVFP4_RANGE)


@triton.jit
def divide(numerator: tl.constexpr, values):
    return tl.div_rn(tl.full(values.shape, numerator, tl.float32), values)


@triton.jit
def fp8_multiplier(amax, V: tl.constexpr):
    amax = tl.maximum(amax, tl.full(amax.shape, V.amax_epsilon, tl.float32))
    # An amax of zero or infinity gives a scale of one.
    scale = divide(V.max_value, tl.where((amax > 0) & (amax <= LARGEST_FLOAT), amax, V.max_value))
    scale = tl.where(scale > LARGEST_FLOAT, V.scale_cap, scale)
    if V.pow2_scales:
        scale = float_of(bits_of(scale) & INFINITY_BITS)
    return scale


@triton.jit
def mx_scale(amax_bits, V: tl.constexpr):
    """The multiplier, the scale byte, and whether that is NaN. See formats.ScaleRule."""
    ratio = bits_of(float_of(amax_bits) * V.rule_factor)
    exponent = tl.where(ratio <= V.rule_zero_up_to, 0, (ratio + V.rule_round_up) >> 23)
    is_nan = amax_bits >= INFINITY_BITS
    if V.rule_overflow_is_nan:
        is_nan |= exponent == 255
    byte = tl.where(is_nan, 255, tl.maximum(exponent - V.rule_shift, 0))
    # 2^(127 - byte) is normal: no finite amax gives byte 254.
    return float_of((254 - byte) << 23), byte.to(tl.uint8), is_nan


@triton.jit
def nvfp4_tensor_scale(amax):
    """G, which takes the tensor's amax to the largest code under the largest scale."""
    scale = divide(NVFP4_RANGE, amax)
    return tl.where((amax > 0) & (scale > 0), tl.minimum(scale, LARGEST_FLOAT), 1.0)


@triton.jit
def nvfp4_scale(amax_bits, tensor_scale, V: tl.constexpr, NATIVE: tl.constexpr):
    """The multiplier, the scale byte, and whether that is NaN."""
    is_nan = amax_bits >= INFINITY_BITS
    ideal = float_of(amax_bits) * (tensor_scale * (1.0 / V.max_value))
    byte = encode_fp8(float_of(tl.where(is_nan, MAGNITUDE_MASK, bits_of(ideal))), 3, NATIVE)
    multiplier = divide(1.0, scale_factor(byte, tensor_scale, V, NATIVE))
    return tl.minimum(multiplier, LARGEST_FLOAT), byte, is_nan


@triton.jit
def scale_factor(stored, tensor_scale, V: tl.constexpr, NATIVE: tl.constexpr):
    """What a code is multiplied by to dequantize it. Only NVFP4 has a tensor scale."""
    if V.scaling == "nvfp4":
        return decode_fp8(stored, 3, NATIVE) * divide(1.0, tensor_scale)
    elif V.scaling == "mx":
        byte = stored.to(tl.int32)
        return float_of(tl.where(byte == 255, MAGNITUDE_MASK, tl.maximum(byte << 23, 0x400000)))
    else:
        return stored


@triton.jit
def scale_offsets(r, c, width, V: tl.constexpr):
    """Where entries (r, c) lie, of a scale matrix that has `width` columns."""
    if V.swizzled:
        # Tiles of 128 x 4 scales, each stored as 32 x 4 x 4.
        of_row = (r >> 7) * ((width + 3) >> 2) * 512 + (r & 31) * 16 + ((r >> 5) & 3) * 4
        return of_row + ((c >> 2) * 512 + (c & 3))
    else:
        return r * width + c
