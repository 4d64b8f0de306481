// How a matrix is shared out: a tile to each thread block, and kPasses runs to each thread.
// A tile's runs are numbered row by row. Each warp takes a stretch of them, 32 in a pass.
#pragma once

#include "types.cuh"

constexpr int kRunsPerRow = V::tile_cols / V::run;
constexpr int kPasses = V::tile_rows * kRunsPerRow / kThreads;
constexpr int kLanesPerRow = kRunsPerRow < 32 ? kRunsPerRow : 32;
static_assert(kPasses * kThreads * V::run == V::tile_rows * V::tile_cols);

// One thread's share of a tile.
using Runs = WideRun[kPasses];
using Codes = CodeRun[kPasses];

#define FOR_EACH_PASS(pass) _Pragma("unroll") for (int pass = 0; pass < kPasses; ++pass)

__device__ inline u32 lane() { return threadIdx.x % 32; }
__device__ inline u32 warp() { return threadIdx.x / 32; }

// Where the run of this thread, or of another lane of its warp, starts within the tile.
__device__ inline u32 run_number(int pass, u32 of) { return (warp() * kPasses + pass) * 32 + of; }
__device__ inline int run_row(int pass, u32 of = lane()) {
  return run_number(pass, of) / kRunsPerRow;
}
__device__ inline int run_col(int pass, u32 of = lane()) {
  return run_number(pass, of) % kRunsPerRow * V::run;
}

struct Tile {
  i64 rows, cols;  // of the matrix
  i64 top, left;

  // Tiles are numbered row by row.
  __device__ static Tile numbered(u32 index, i64 rows, i64 cols) {
    if (V::one_row) return {1, cols, 0, i64(index) * V::tile_cols};
    const u32 across = ceil_div(cols, V::tile_cols);
    return {rows, cols, i64(index / across) * V::tile_rows, i64(index % across) * V::tile_cols};
  }

  // Bytes in a row of the matrix, if it is contiguous.
  __device__ u64 pitch(int bits) const { return ceil_div(cols * bits, 8); }

  __device__ Tile transposed() const { return {cols, rows, left, top}; }

  // The part of the tile that lies in the matrix.
  __device__ int height() const { return lesser<i64>(rows - top, V::tile_rows); }
  __device__ int width() const { return lesser<i64>(cols - left, V::tile_cols); }
  __device__ bool holds(int pass) const {
    return run_row(pass) < height() && run_col(pass) < width();
  }
  // Elements from the start of this thread's run to the end of that part's row.
  __device__ int remaining(int pass) const { return holds(pass) ? width() - run_col(pass) : 0; }

  // Where this thread's run starts, within the matrix.
  __device__ u64 row(int pass) const { return top + run_row(pass); }
  __device__ u64 col(int pass) const { return left + run_col(pass); }
};

// Raises *target to the largest value in the thread block.
__device__ inline void fold_max(u32* target, u32 value) {
  __shared__ u32 of_warp[V::warps];
  value = __reduce_max_sync(kWholeWarp, value);
  if (lane() == 0) of_warp[warp()] = value;
  __syncthreads();
  if (threadIdx.x != 0) return;
  for (u32 other : of_warp) value = greater(value, other);
  if (V::entry == Entry::amax && gridDim.x == 1) *target = value;  // needs no zeroing
  else atomicMax(target, value);
}
