// From an amax to a scale, from a stored scale to a factor, and where scales are stored.
// Every operator is one IEEE float32 operation: the kernels are compiled without contraction.
#pragma once

#include "formats.cuh"

constexpr bool kByteScales = V::scale_type != ScaleType::kFloat32;
// Whether NaN in a block makes its scale NaN. Otherwise it has a code of its own.
constexpr bool kPoisons = kByteScales || V::integer;

struct Scale {
  float multiplier;  // applied to the elements before they are encoded
  u32 stored;        // a scale byte, or the bits of a float32
  bool poisoned;     // the scale is NaN, and the block's codes are zero
  int zero_point;
};

__device__ inline Scale float_scale(float multiplier) {
  return {multiplier, __float_as_uint(1.0f / multiplier), false};
}

__device__ inline Scale amax_scale(u32 amax_bits) {
  const float amax = fmaxf(__uint_as_float(amax_bits), V::rule::amax_epsilon);
  // An amax of zero or infinity gives a scale of one.
  const bool usable = amax > 0 && amax <= kLargestFloat;
  float scale = V::max_value / (usable ? amax : V::max_value);
  if (scale > kLargestFloat) scale = V::scale_cap;
  if (V::rule::pow2_scales) scale = __uint_as_float(__float_as_uint(scale) & ~kMantissaMask);
  return float_scale(scale);
}

// `above` and `below` are the bits of how far a block reaches from zero. Without zero points, the
// first is its amax.
__device__ inline Scale integer_scale(u32 above, u32 below) {
  if (above >= kInfinityBits) return {0.0f, kNanBits, true};
  if constexpr (!kZeroPoints) return amax_scale(above);
  const float depth = __uint_as_float(below);
  Scale scale = amax_scale(__float_as_uint(__uint_as_float(above) * 0.5f + depth * 0.5f));
  scale.zero_point = lesser(nearest_integer(depth * scale.multiplier) - 128, 127);
  return scale;
}

// The rule is spelt out in recipes/family.py, at ScaleRule.
__device__ inline Scale mx_scale(u32 amax) {
  const u32 ratio = __float_as_uint(__uint_as_float(amax) * V::rule::factor);
  const int exponent = ratio <= V::rule::zero_up_to ? 0 : (ratio + V::rule::round_up) >> 23;
  const bool is_nan = amax >= kInfinityBits || (V::rule::overflow_is_nan && exponent == 255);
  const int byte = is_nan ? 255 : greater(exponent - V::rule::shift, 0);
  // 2^(127 - byte) is normal: no finite amax gives byte 254.
  return {__uint_as_float(u32(254 - byte) << 23), u32(byte), is_nan};
}

// NVFP4's factor G, which takes the tensor's amax to the largest code under the largest scale.
__device__ inline float nvfp4_tensor_scale(float amax) {
  const float scale = 448.0f * V::max_value / amax;
  return amax > 0 && scale > 0 ? fminf(scale, kLargestFloat) : 1.0f;
}

// What a code is multiplied by to dequantize it. Only NVFP4 has a tensor scale.
__device__ inline float scale_factor(u32 stored, float tensor_scale) {
  if constexpr (V::scale_type == ScaleType::kFloat8E4M3)
    return float16_to_float(decode_fp8_pair<3>(stored)) * (1.0f / tensor_scale);
  if constexpr (V::scale_type == ScaleType::kFloat8E8M0)
    return __uint_as_float(stored == 255 ? kMagnitudeMask : greater(stored << 23, 0x400000u));
  return __uint_as_float(stored);
}

__device__ inline Scale nvfp4_scale(u32 amax, float tensor_scale) {
  const float ideal = __uint_as_float(amax) * (tensor_scale * (1.0f / V::max_value));
  const u32 byte = amax >= kInfinityBits ? 0x7F : encode_fp8_pair<3>(ideal, 0.0f);
  return {fminf(1.0f / scale_factor(byte, tensor_scale), kLargestFloat), byte, byte == 0x7F};
}

// The multiplier of a per-tensor recipe, or NVFP4's G.
__device__ inline float read_tensor_scale(const u32* given) {
  if constexpr (V::rule::kind == Kind::given) return __uint_as_float(*given);
  if constexpr (V::rule::kind == Kind::fixed)
    return lesser(1.0f / __uint_as_float(*given), kLargestFloat);  // unlike fminf, it keeps NaN
  if constexpr (V::rule::kind == Kind::amax && V::per_tensor)
    return amax_scale(*given).multiplier;
  if constexpr (V::rule::kind == Kind::two_level)
    return nvfp4_tensor_scale(__uint_as_float(*given));
  return 1.0f;
}

// Where the scale of the element at (row, col) lies, in a matrix of this size.
__device__ inline u64 scale_index(u64 row, u64 col, u64 rows, u64 cols) {
  if constexpr (V::per_tensor) return 0;
  if constexpr (V::per_row) return row;
  const u64 r = row / V::scale_rows, c = col / V::block_cols;
  if constexpr (V::column_major) return c * ceil_div(rows, V::scale_rows) + r;
  const u64 width = ceil_div(cols, V::block_cols);
  if constexpr (!V::swizzled) return r * width + c;
  // Tiles of 128 x 4 scales, each stored as 32 x 4 x 4.
  return (r / 128 * ceil_div(width, 4) + c / 4) * 512 + u32(r % 32 * 16 + r % 128 / 32 * 4 + c % 4);
}

__device__ inline u32 load_scale(const void* scales, u64 index) {
  if constexpr (kByteScales) return static_cast<const u8*>(scales)[index];
  return static_cast<const u32*>(scales)[index];
}

__device__ inline void store_scale(void* scales, u64 index, u32 stored) {
  if constexpr (kByteScales) static_cast<u8*>(scales)[index] = stored;
  else static_cast<u32*>(scales)[index] = stored;
}

// A scale that the caller gave is stored as it came: 1 / (1 / scale) may differ.
__device__ inline void store_tensor_scale(void* scales, float multiplier, const u32* given) {
  if (!V::per_tensor || blockIdx.x != 0 || threadIdx.x != 0) return;
  store_scale(scales, 0, V::rule::kind == Kind::fixed ? *given : float_scale(multiplier).stored);
}
