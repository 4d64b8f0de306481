// The vocabulary of every kernel.
#pragma once

using u8 = unsigned char;
using i8 = signed char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using i64 = long long;

// The values that the text fields of gpu/variant.py can take.
enum class Entry { amax, quantize, rowwise, dequantize };
enum class Wide { float32, float16, bfloat16 };
using Weight = Wide;
enum class Producer { none, rms_norm, silu_mul };
enum class Kind { given, fixed, amax, range, two_level, exponent };  // of scale rule
enum class ScaleType { kFloat32, kFloat8E8M0, kFloat8E4M3 };
enum class Access { aligned, shifted, strided };

// Generated for each compilation: `struct V`, with a constant for each field of the variant.
#include "variant.cuh"

constexpr u32 kSector = 32;  // bytes, the unit of the L2 cache
constexpr u32 kWholeWarp = 0xFFFFFFFF;
constexpr u32 kMagnitudeMask = 0x7FFFFFFF;
constexpr u32 kInfinityBits = 0x7F800000;
constexpr u32 kMantissaMask = 0x007FFFFF;
constexpr float kLargestFloat = 0x1.fffffep127f;
constexpr u32 kNanBits = 0x7FC00000;

constexpr int kWideBits = V::wide == Wide::float32 ? 32 : 16;
constexpr bool kZeroPoints = V::rule::kind == Kind::range;
constexpr int kThreads = 32 * V::warps;

// The bits of one element of the wide type.
template <int Bits> struct Unsigned { using type = u32; };
template <> struct Unsigned<16> { using type = u16; };
using WideUnit = Unsigned<kWideBits>::type;

// Consecutive elements in a thread's registers, as they lie in memory.
template <int Bits, int Count = V::run, int Align = (Bits * Count < 128 ? Bits * Count / 8 : 16)>
struct alignas(Align) Run {
  static constexpr int kBytes = Bits * Count / 8;
  static constexpr int kWords = kBytes / 4;
  u32 words[kWords];
};
using WideRun = Run<kWideBits>;
using CodeRun = Run<V::bits>;

template <class T>
__device__ constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
__device__ constexpr T greater(T a, T b) {
  return a < b ? b : a;
}

__device__ constexpr u64 ceil_div(u64 n, u64 d) { return (n + d - 1) / d; }
