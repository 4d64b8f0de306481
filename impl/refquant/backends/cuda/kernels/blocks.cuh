// From a tile of runs to its codes and scales.
#pragma once

#include "formats.cuh"
#include "scales.cuh"
#include "tile.cuh"

// The largest value among lanes that differ only in the bits from `first` up to `end`.
__device__ inline u32 across_lanes(u32 value, int first, int end) {
#pragma unroll
  for (int step = first; step < end; step *= 2)
    value = greater(value, __shfl_xor_sync(kWholeWarp, value, step));
  return value;
}

// The amax of the part of a block that lies in this run's row. Neighbouring lanes hold the rest.
__device__ inline u32 row_amax(const WideRun& run) {
  return across_lanes(run_amax<kPoisons>(run), 1, V::block_cols / V::run);
}

// For each of this thread's runs, the amax of the block that it lies in.
__device__ inline void block_amax(u32 (&amax)[kPasses], const Runs& runs) {
  if constexpr (V::block_rows == 1) {
    FOR_EACH_PASS(pass) amax[pass] = row_amax(runs[pass]);
  } else {
    // A square block takes in all the rows of a warp, and perhaps of several.
    constexpr int kWarpsPerBlock = V::block_rows * V::warps / V::tile_rows;
    u32 shared = 0;
    FOR_EACH_PASS(pass) shared = greater(shared, run_amax<kPoisons>(runs[pass]));
    shared = across_lanes(across_lanes(shared, 1, V::block_cols / V::run), kRunsPerRow, 32);
    if constexpr (kWarpsPerBlock > 1) {
      __shared__ u32 of_warp[V::warps][kRunsPerRow];
      if (lane() < kRunsPerRow) of_warp[warp()][lane()] = shared;
      __syncthreads();
#pragma unroll
      for (int i = 1; i < kWarpsPerBlock; ++i)
        shared = greater(shared, of_warp[warp() ^ i][lane() % kRunsPerRow]);
    }
    FOR_EACH_PASS(pass) amax[pass] = shared;
  }
}

// `tensor_scale` is the multiplier of a per-tensor recipe, or NVFP4's G.
__device__ inline Scale block_scale(u32 amax, float tensor_scale) {
  if constexpr (V::rule::kind == Kind::amax && !V::per_tensor) return amax_scale(amax);
  if constexpr (V::rule::kind == Kind::exponent) return mx_scale(amax);
  if constexpr (V::rule::kind == Kind::two_level) return nvfp4_scale(amax, tensor_scale);
  return {tensor_scale};
}

__device__ inline CodeRun encode(const WideRun& run, const Scale& scale) {
  const CodeRun codes = encode(run, scale.multiplier, scale.zero_point);
  return scale.poisoned ? CodeRun{} : codes;
}

// Whether this thread stores the scale of its run: it is the first of a block, or of padding.
__device__ inline bool owns_scale(const Tile& tile, int pass) {
  if (run_col(pass) % V::block_cols || run_row(pass) % V::scale_rows) return false;
  if (!V::swizzled) return tile.holds(pass);
  // Tiles start on the borders of the 128 x 4 scale tiles, or divide them evenly.
  const int padded_width = ceil_div(tile.width(), 4 * V::block_cols) * 4 * V::block_cols;
  return run_col(pass) < padded_width;
}

// `zero_points` is read only by a recipe that has them.
__device__ inline void store_block_scale(void* scales, i8* zero_points, const Scale& scale,
                                         const Tile& tile, int pass) {
  if (V::per_tensor || !owns_scale(tile, pass)) return;
  const u64 index = scale_index(tile.row(pass), tile.col(pass), tile.rows, tile.cols);
  store_scale(scales, index, !V::swizzled || tile.holds(pass) ? scale.stored : 0);
  if constexpr (kZeroPoints) zero_points[index] = scale.zero_point;
}

// Encodes this thread's runs, and stores their scales.
__device__ inline void quantize_tile(Codes& encoded, void* scales, const Runs& runs,
                                     const Tile& tile, float tensor_scale, const u32* given) {
  u32 amax[kPasses] = {};
  if constexpr (!V::per_tensor) block_amax(amax, runs);
  FOR_EACH_PASS(pass) {
    const Scale scale = block_scale(amax[pass], tensor_scale);
    encoded[pass] = encode(runs[pass], scale);
    store_block_scale(scales, nullptr, scale, tile, pass);
  }
  store_tensor_scale(scales, tensor_scale, given);
}

// A square tile has only a few bytes of scales in each row. Such a write is slow unless its sector
// is in the L2 cache, so the first tile of each sector fetches it. On an H100, MXFP8 with columns
// takes 194 us instead of 208.
__device__ inline void prefetch_scales(const void* scales, const Tile& tile) {
  constexpr int kScaleBytes = kByteScales ? 1 : 4;
  constexpr int kBytesPerRow = V::tile_cols / V::block_cols * kScaleBytes;
  if (V::per_tensor || V::swizzled || V::column_major || V::scale_rows > 1) return;
  if (threadIdx.x >= tile.height()) return;
  const u64 index = scale_index(tile.top + threadIdx.x, tile.left, tile.rows, tile.cols);
  const u8* first = static_cast<const u8*>(scales) + index * kScaleBytes;
  if (reinterpret_cast<u64>(first) % kSector < kBytesPerRow) prefetch_to_keep(first);
}
