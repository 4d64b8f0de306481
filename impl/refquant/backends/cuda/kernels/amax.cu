// The largest magnitude in a matrix. FP8 leaves out NaN, and NVFP4 infinity as well.
#include "formats.cuh"
#include "load.cuh"

__device__ inline u32 finite_amax(const WideRun& run) {
  u32 amax = 0;
#pragma unroll
  for (int i = 0; i < V::run; ++i) {
    const u32 magnitude = __float_as_uint(widen(run.words, i)) & kMagnitudeMask;
    if (magnitude < kInfinityBits) amax = greater(amax, magnitude);
  }
  return amax;
}

// *amax must be zero at the start, unless there is only one thread block.
extern "C" __global__ void __launch_bounds__(kThreads)
    amax(const WideUnit* x, u32* amax, i64 rows, i64 cols, i64 row_stride,
         i64 col_stride, i64 tiles) {
  await_earlier_kernels();
  u32 largest = 0;
  // Backwards, so that quantizing starts on what is still in the L2 cache.
  for (int index = tiles - 1 - blockIdx.x; index >= 0; index -= gridDim.x) {
    Runs runs;
    load_tile(runs, x, row_stride, col_stride, Tile::numbered(index, rows, cols));
    FOR_EACH_PASS(pass) {
      u32 of_run = run_amax<false>(runs[pass]);
      if (V::rule::kind == Kind::two_level && of_run == kInfinityBits)
        of_run = finite_amax(runs[pass]);
      largest = greater(largest, of_run);
    }
  }
  fold_max(amax, largest);
}
