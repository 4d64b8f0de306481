// Codes and scales back to a contiguous matrix of the wide type.
#include "formats.cuh"
#include "scales.cuh"
#include "store.cuh"

constexpr float kLargestWide = V::wide == Wide::float16    ? 65504.0f
                               : V::wide == Wide::bfloat16 ? 0x1.fep127f
                                                           : kLargestFloat;

// `third` is NVFP4's amax, or the zero points.
extern "C" __global__ void __launch_bounds__(kThreads)
    dequantize(const u8* codes, const void* scales, const void* third, u8* out,
               i64 rows, i64 cols) {
  const Tile tile = Tile::numbered(blockIdx.x, rows, cols);
  await_earlier_kernels();
  u32 stored[kPasses] = {};
  float zero_points[kPasses] = {};
  FOR_EACH_PASS(pass) {
    if (!tile.holds(pass)) continue;
    const u64 index = scale_index(tile.row(pass), tile.col(pass), rows, cols);
    stored[pass] = load_scale(scales, index);
    if constexpr (kZeroPoints) zero_points[pass] = static_cast<const i8*>(third)[index];
  }
  Codes runs;
  load_tile(runs, codes, tile.pitch(V::bits), 1, tile);

  const float tensor_scale =
      V::rule::kind == Kind::two_level ? nvfp4_tensor_scale(*static_cast<const float*>(third)) : 1.0f;
  Runs decoded;
  FOR_EACH_PASS(pass) {
    const float factor = scale_factor(stored[pass], tensor_scale);
    float values[V::run];
#pragma unroll
    for (int i = 0; i < V::run; ++i) {
      const float code = decode(runs[pass], i);
      if constexpr (kZeroPoints) {
        // The last code may lie half a step past the largest value. These keep NaN.
        const float value = (code - zero_points[pass]) * factor;
        values[i] = greater(lesser(value, kLargestWide), -kLargestWide);
      } else {
        values[i] = code * factor;
      }
    }
    decoded[pass] = narrow(values);
  }
  store_tile(out, decoded, tile, V::access == Access::aligned || cols % V::run == 0);
}
