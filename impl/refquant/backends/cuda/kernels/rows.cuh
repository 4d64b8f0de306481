// Reductions over whole rows. A tile is one row, or has rows that each lie within a warp.
#pragma once

#include "tile.cuh"

// Gives each run the value that `join` makes of its whole row. It is the same in every thread.
template <class T, class Join>
__device__ void across_row(T (&values)[kPasses], Join join) {
  const auto across_lanes = [&](T value) {
#pragma unroll
    for (int step = 1; step < kLanesPerRow; step *= 2)
      value = join(value, __shfl_xor_sync(kWholeWarp, value, step));
    return value;
  };
  if constexpr (kRunsPerRow <= 32) {
    FOR_EACH_PASS(pass) values[pass] = across_lanes(values[pass]);
  } else {
    T value = 0;
    FOR_EACH_PASS(pass) value = join(value, values[pass]);
    value = across_lanes(value);
    if constexpr (V::warps > 1) {
      __shared__ T of_warp[V::warps];  // Each call has its own, as its `Join` is another type.
      if (lane() == 0) of_warp[warp()] = value;
      __syncthreads();
      value = 0;
#pragma unroll
      for (T other : of_warp) value = join(value, other);
    }
    FOR_EACH_PASS(pass) values[pass] = value;
  }
}

// Calls `step` for each tile of this thread block: one, or all along a row that exceeds it.
template <class Step>
__device__ void sweep(Tile tile, Step step) {
  if constexpr (V::sweeps) {
    for (; tile.left < tile.cols; tile.left += V::tile_cols) step(tile);
  } else {
    step(tile);
  }
}
