// Stands in for the kernels' ptx.cuh: each instruction as the PTX manual defines it.
#pragma once

#include "types.cuh"

// A float with a sign, E exponent bits and M mantissa bits. Larger codes than Top are not finite.
template <int E, int M, u32 Top, bool HasInfinity>
struct Small {
  static constexpr int kLeastExponent = 2 - (1 << (E - 1));
  static constexpr u32 kSign = 1 << (E + M);

  static float decode(u32 code) {
    const u32 rest = code % kSign, field = rest >> M;
    const float magnitude =
        rest > Top ? (HasInfinity && rest == Top + 1 ? INFINITY : NAN)
                   : ldexpf(rest % (1 << M) + (field ? 1 << M : 0),
                            int(field ? field - 1 : 0) + kLeastExponent - M);
    return code & kSign ? -magnitude : magnitude;
  }

  static u32 encode(float value, u32 overflow) {
    if (value != value) return kSign - 1;
    const double magnitude = fmin(fabs(value), 1e39);
    const int exponent = magnitude ? greater(ilogb(magnitude), kLeastExponent) : kLeastExponent;
    const u32 code = u32(rint(ldexp(magnitude, M - exponent))) + ((exponent - kLeastExponent) << M);
    return (code > Top ? overflow : code) | (std::signbit(value) ? kSign : 0);
  }
};
using Half = Small<5, 10, 0x7BFF, true>;
using BFloat = Small<8, 7, 0x7F7F, true>;
using E4M3 = Small<4, 3, 0x7E, false>;
using E5M2 = Small<5, 2, 0x7B, true>;

template <Wide Type, bool Spread>
u32 packed_max_magnitude(u32 a, u32 b) {
  constexpr u32 kMask = Type == Wide::float32 ? kMagnitudeMask : 0x7FFF;
  constexpr u32 kInfinity =
      Type == Wide::float32 ? kInfinityBits : Type == Wide::float16 ? 0x7C00 : 0x7F80;
  const auto one = [](u32 x, u32 y) {
    const u32 high = greater(x & kMask, y & kMask), low = lesser(x & kMask, y & kMask);
    return (Spread || high <= kInfinity ? high : low) | ((x ^ y) & (kMask + 1));
  };
  return Type == Wide::float32 ? one(a, b) : one(a, b) | one(a >> 16, b >> 16) << 16;
}

inline float float16_to_float(u16 half) { return Half::decode(half); }

template <Wide Type>
u32 narrow_pair(float low, float high) {
  if (Type == Wide::float16) return Half::encode(low, 0x7C00) | Half::encode(high, 0x7C00) << 16;
  return BFloat::encode(low, 0x7F80) | BFloat::encode(high, 0x7F80) << 16;
}

template <int MantissaBits>
u16 encode_fp8_pair(float low, float high) {
  if (MantissaBits == 3) return E4M3::encode(low, 0x7E) | E4M3::encode(high, 0x7E) << 8;
  return E5M2::encode(low, 0x7B) | E5M2::encode(high, 0x7B) << 8;
}

template <int MantissaBits>
u32 decode_fp8_pair(u16 codes) {
  const auto decode = MantissaBits == 3 ? E4M3::decode : E5M2::decode;
  return narrow_pair<Wide::float16>(decode(codes & 0xFF), decode(codes >> 8));
}

inline float fast_exp2(float value) { return exp2f(value); }
inline float fast_reciprocal(float value) { return 1 / value; }

inline void await_earlier_kernels() {}
inline void prefetch(const void*) {}
inline void prefetch_to_keep(const void*) {}

inline u8* launch_shared_memory() {
  alignas(16) static u8 memory[1 << 16];
  return memory;
}
