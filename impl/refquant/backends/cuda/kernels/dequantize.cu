// Codes and scales back to a contiguous matrix of the wide type.
#include "formats.cuh"
#include "scales.cuh"
#include "store.cuh"

// Only NVFP4 reads *amax.
extern "C" __global__ void __launch_bounds__(kThreads)
    dequantize(const u8* codes, const void* scales, const float* amax,
               u8* out, i64 rows, i64 cols) {
  const Tile tile = Tile::numbered(blockIdx.x, rows, cols);
  await_earlier_kernels();
  u32 stored[kPasses] = {};
  FOR_EACH_PASS(pass) {
    if (tile.holds(pass))
      stored[pass] = load_scale(scales, scale_index(tile.row(pass), tile.col(pass), cols));
  }
  Codes runs;
  load_tile(runs, codes, tile.pitch(V::bits), 1, tile);

  const float tensor_scale =
      V::rule::kind == Kind::two_level ? nvfp4_tensor_scale(*amax) : 1.0f;
  Runs decoded;
  FOR_EACH_PASS(pass) {
    const float factor = scale_factor(stored[pass], tensor_scale);
    float values[V::run];
#pragma unroll
    for (int i = 0; i < V::run; ++i) values[i] = decode(runs[pass], i) * factor;
    decoded[pass] = narrow(values);
  }
  store_tile(out, decoded, tile, V::access == Access::aligned || cols % V::run == 0);
}
