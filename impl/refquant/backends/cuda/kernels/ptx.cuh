// The instructions that have no C++ spelling.
#pragma once

#include "types.cuh"

// The larger magnitude of each float packed in a word; the sign of the result means nothing.
// With Spread, a NaN operand wins. Without, it loses to any number.
template <Wide Type, bool Spread>
__device__ u32 packed_max_magnitude(u32 a, u32 b) {
  u32 out;
#define MAX_AS(form) asm("max." form " %0, %1, %2;" : "=r"(out) : "r"(a), "r"(b))
  if constexpr (Type == Wide::bfloat16 && Spread) MAX_AS("NaN.xorsign.abs.bf16x2");
  else if constexpr (Type == Wide::bfloat16) MAX_AS("xorsign.abs.bf16x2");
  else if constexpr (Type == Wide::float16 && Spread) MAX_AS("NaN.xorsign.abs.f16x2");
  else if constexpr (Type == Wide::float16) MAX_AS("xorsign.abs.f16x2");
  else if constexpr (Spread) MAX_AS("NaN.xorsign.abs.f32");
  else MAX_AS("xorsign.abs.f32");
#undef MAX_AS
  return out;
}

__device__ inline float float16_to_float(u16 half) {
  float out;
  asm("cvt.f32.f16 %0, %1;" : "=f"(out) : "h"(half));
  return out;
}

// Two floats, rounded to nearest even, in the halves of a word.
template <Wide Type>
__device__ u32 narrow_pair(float low, float high) {
  u32 out;
  if constexpr (Type == Wide::bfloat16)
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(out) : "f"(high), "f"(low));
  else
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(out) : "f"(high), "f"(low));
  return out;
}

// Two FP8 codes. Rounds to nearest even and saturates; every NaN becomes 0x7F.
template <int MantissaBits>
__device__ u16 encode_fp8_pair(float low, float high) {
  u16 out;
  if constexpr (MantissaBits == 3)
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(out) : "f"(high), "f"(low));
  else
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(out) : "f"(high), "f"(low));
  return out;
}

// Two FP8 codes as two float16 values, which hold them exactly.
template <int MantissaBits>
__device__ u32 decode_fp8_pair(u16 codes) {
  u32 out;
  if constexpr (MantissaBits == 3)
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(out) : "h"(codes));
  else
    asm("cvt.rn.f16x2.e5m2x2 %0, %1;" : "=r"(out) : "h"(codes));
  return out;
}

// These two are within two units of the last place, and flush subnormals to zero.
__device__ inline float fast_exp2(float value) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}

__device__ inline float fast_reciprocal(float value) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}

// The launch may overlap the end of the kernel before. Call this before touching memory, and use
// no __restrict__ pointer: the compiler would be free to load through it earlier.
__device__ inline void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Starts to bring a sector into the L2 cache.
__device__ inline void prefetch(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// The same, to stay there longer than streamed data does.
__device__ inline void prefetch_to_keep(const void* address) {
  asm volatile("prefetch.global.L2::evict_last [%0];" ::"l"(address));
}

// The shared memory whose size the launch gives.
__device__ inline u8* launch_shared_memory() {
  extern __shared__ __align__(16) u8 memory[];
  return memory;
}
