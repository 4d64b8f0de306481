"""Conversions between float32 and the formats in memory.

From sm_89 on, the hardware converts FP8 and bfloat16. Elsewhere integer code gives the same bits:
older GPUs have no FP8 instructions, and the casts of Triton's interpreter round wrongly.
"""

import triton
import triton.language as tl

from refquant.backends.gpu import tiled

FIRST_WITH_FP8 = tl.constexpr(tiled.FIRST_WITH_FP8)
MAGNITUDE_MASK = tl.constexpr(0x7FFFFFFF)
INFINITY_BITS = tl.constexpr(0x7F800000)
ROUNDER = tl.constexpr(2.0**23)
ROUNDER_BITS = tl.constexpr(0x4B000000)


@triton.jit
def bits_of(values):
    return values.to(tl.int32, bitcast=True)


@triton.jit
def float_of(bits):
    return bits.to(tl.float32, bitcast=True)


@triton.jit
def widen(values, SM: tl.constexpr):
    if values.dtype == tl.bfloat16 and SM < FIRST_WITH_FP8:
        return float_of(values.to(tl.int16, bitcast=True).to(tl.int32) << 16)
    else:
        return values.to(tl.float32)


@triton.jit
def narrow(values, dtype: tl.constexpr, SM: tl.constexpr):
    if dtype == tl.bfloat16 and SM < FIRST_WITH_FP8:
        # Half a step, less one where the result is even, rounds to nearest even.
        bits = bits_of(values)
        rounded = (bits + (0x7FFF + ((bits >> 16) & 1))) >> 16
        return tl.where(values == values, rounded, 0x7FFF).to(tl.int16).to(dtype, bitcast=True)
    else:
        return values.to(dtype)


@triton.jit
def saturate(values, dtype: tl.constexpr):
    """Clamps to the finite values of a wide type, and keeps NaN."""
    steps: tl.constexpr = 2.0**-dtype.fp_mantissa_width
    largest = tl.full((), (2 - steps) * 2.0**dtype.exponent_bias, tl.float32)
    return tl.where(values > largest, largest, tl.where(values < -largest, -largest, values))


@triton.jit
def encode_fp8(values, mantissa_bits: tl.constexpr, SM: tl.constexpr):
    """Rounds to nearest even and saturates. Every NaN becomes 0x7F."""
    if SM >= FIRST_WITH_FP8:
        dtype: tl.constexpr = tl.float8e4nv if mantissa_bits == 3 else tl.float8e5
        return values.to(dtype).to(tl.uint8, bitcast=True)
    else:
        largest: tl.constexpr = 448.0 if mantissa_bits == 3 else 57344.0
        least_exponent: tl.constexpr = 127 - (6 if mantissa_bits == 3 else 14)
        magnitude = tl.minimum(tl.abs(values), largest)
        exponent = tl.maximum(bits_of(magnitude) >> 23, least_exponent)
        # Adding 2^23 steps rounds to a whole number of them, which the sum's low bits then count.
        rounder = (exponent + (23 - mantissa_bits)) << 23
        steps = bits_of(magnitude + float_of(rounder)) - rounder
        codes = steps + ((exponent - least_exponent) << mantissa_bits)
        codes |= (bits_of(values) >> 24) & 0x80
        return tl.where(values == values, codes, 0x7F).to(tl.uint8)


@triton.jit
def decode_fp8(codes, mantissa_bits: tl.constexpr, SM: tl.constexpr):
    if mantissa_bits == 2:
        # E5M2 is the upper byte of a float16.
        return (codes.to(tl.uint16) << 8).to(tl.float16, bitcast=True).to(tl.float32)
    elif SM >= FIRST_WITH_FP8:
        return codes.to(tl.float8e4nv, bitcast=True).to(tl.float32)
    else:
        # Moved under a float32's sign and the end of its exponent, a code is its value * 2^-120.
        codes = codes.to(tl.int32)
        bits = ((codes & 0x80) << 24) | ((codes & 0x7F) << 20)
        return float_of(tl.where((codes & 0x7F) == 0x7F, MAGNITUDE_MASK, bits)) * 2.0**120


@triton.jit
def nearest_integer(values):
    """Ties to even, for magnitudes below 2^22. It is the low bits of the sum."""
    return bits_of(values + 1.5 * ROUNDER) - (ROUNDER_BITS + (1 << 22))


@triton.jit
def encode_fp4(values, zeroed):
    """Two E2M1 codes a byte, the even one in the low nibble. Rows that are `zeroed` get code 0."""
    # With a = |v|, the code is min(2a, a + 2, a/2 + 4, 7) rounded to nearest even. Adding 2^23
    # does that rounding, and leaves the code in the low bits of the sum.
    a = tl.abs(values)
    low = tl.minimum(bits_of(tl.fma(a, 2.0, ROUNDER)), bits_of(a + (ROUNDER + 2)))
    ceiling = tl.where(zeroed, ROUNDER_BITS, ROUNDER_BITS + 7)
    high = tl.minimum(bits_of(tl.fma(a, 0.5, ROUNDER + 4)), ceiling)
    codes = tl.minimum(low, high) | ((bits_of(values) >> 31) & tl.where(zeroed, 0, 8))
    even, odd = tl.split(tl.reshape(codes, (values.shape[0], values.shape[1] // 2, 2)))
    return (even + odd * 16).to(tl.uint8)


@triton.jit
def decode_fp4(packed):
    packed = packed.to(tl.int32)
    on_top = tl.interleave(packed << 28, packed << 24)
    # With its sign on bit 31 and the rest on bits 24 to 22, a code is the float value * 2^-126.
    return float_of((on_top >> 6) & -0x7E400000) * 2.0**126
