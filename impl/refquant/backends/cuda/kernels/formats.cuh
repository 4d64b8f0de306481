// Conversions between float32 and the formats in memory.
#pragma once

#include "ptx.cuh"

// Element i of words that hold a wide type.
template <Wide Type = V::wide>
__device__ float widen(const u32* words, int i) {
  if constexpr (Type == Wide::float32) return __uint_as_float(words[i]);
  const u32 pair = words[i / 2];
  if constexpr (Type == Wide::float16) return float16_to_float(i % 2 ? pair >> 16 : pair);
  return __uint_as_float(i % 2 ? pair & 0xFFFF0000 : pair << 16);
}

__device__ inline WideRun narrow(const float (&values)[V::run]) {
  WideRun run;
#pragma unroll
  for (int i = 0; i < WideRun::kWords; ++i) {
    if constexpr (V::wide == Wide::float32) run.words[i] = __float_as_uint(values[i]);
    else run.words[i] = narrow_pair<V::wide>(values[2 * i], values[2 * i + 1]);
  }
  return run;
}

// The largest magnitude in a run, as float32 bits: these order as integers do, with NaN above
// infinity. Without Spread, NaN is left out, and a run of nothing else gives zero.
template <bool Spread>
__device__ u32 run_amax(const WideRun& run) {
  u32 amax = 0;
#pragma unroll
  for (u32 word : run.words) amax = packed_max_magnitude<V::wide, Spread>(amax, word);
  if constexpr (kWideBits == 16) amax = packed_max_magnitude<V::wide, Spread>(amax, amax >> 16);
  return __float_as_uint(widen(&amax, 0)) & kMagnitudeMask;
}

// Eight E2M1 codes. With a = min(|v|, 6), a code is min(2a, a + 2, a/2 + 4) rounded to nearest
// even. Adding 2^23 does that rounding, and leaves the code in the low bits of the sum.
__device__ inline u32 encode_fp4_word(const float (&values)[8]) {
  constexpr float kRound = 0x1p23f;
  u32 word = 0;
#pragma unroll
  for (int i = 7; i >= 0; --i) {
    const float a = fminf(fabsf(values[i]), 6.0f);
    const u32 low =
        lesser(__float_as_uint(fmaf(a, 2.0f, kRound)), __float_as_uint(a + (kRound + 2)));
    const u32 sum = lesser(low, __float_as_uint(fmaf(a, 0.5f, kRound + 4)));
    // Shift in the sign, and then the code.
    word = __funnelshift_l(__float_as_uint(values[i]), word, 1) * 8 + sum;
  }
  return word - 0x11111111 * __float_as_uint(kRound);  // 2^23 came along at every nibble
}

// The nearest integer, ties to even, for a magnitude below 2^22. It is the low bits of the sum.
__device__ inline int nearest_integer(float value) {
  constexpr float kRound = 0x1.8p23f;
  return __float_as_uint(value + kRound) - __float_as_uint(kRound);
}

// Four INT8 codes. Only a zero point's rounding can push one out of range.
__device__ inline u32 encode_int8_word(const float (&values)[8], int zero_point) {
  u32 codes[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const int code = nearest_integer(values[i]);
    codes[i] = kZeroPoints ? lesser(greater(code + zero_point, -128), 127) : code;
  }
  return __byte_perm(__byte_perm(codes[0], codes[1], 0x40), __byte_perm(codes[2], codes[3], 0x40),
                     0x5410);
}

// The codes of run * multiplier.
__device__ inline CodeRun encode(const WideRun& run, float multiplier, int zero_point) {
  constexpr int kPerWord = 32 / V::bits;
  CodeRun codes;
#pragma unroll
  for (int w = 0; w < CodeRun::kWords; ++w) {
    float v[8];
#pragma unroll
    for (int i = 0; i < kPerWord; ++i) v[i] = widen(run.words, w * kPerWord + i) * multiplier;
    const auto pair = [&](int i) -> u32 {
      return encode_fp8_pair<V::mantissa_bits>(v[i], v[i + 1]);
    };
    if constexpr (V::integer) codes.words[w] = encode_int8_word(v, zero_point);
    else if constexpr (V::bits == 8) codes.words[w] = pair(0) | pair(2) << 16;
    else codes.words[w] = encode_fp4_word(v);
  }
  return codes;
}

// The value of code i.
__device__ inline float decode(const CodeRun& codes, int i) {
  if constexpr (V::integer) {
    return i8(codes.words[i / 4] >> (i % 4 * 8));
  } else if constexpr (V::bits == 8) {
    const u32 pair = decode_fp8_pair<V::mantissa_bits>(codes.words[i / 4] >> (i / 2 % 2 * 16));
    return float16_to_float(pair >> (i % 2 * 16));
  } else {
    // With its sign on bit 31 and the rest on bits 24 to 22, a code is the float value * 2^-126.
    const int on_top = codes.words[i / 8] << (28 - i % 8 * 4);
    return __uint_as_float((on_top >> 6) & 0x81C00000) * 0x1p126f;
  }
}
