// Transposing a square tile through shared memory.
#pragma once

#include "load.cuh"
#include "ptx.cuh"

// The vectors of a row are permuted by its number over the run length, so that the lanes which
// read one column meet in no bank.
__device__ inline WideUnit* stashed(int row, int col) {
  constexpr int kVector = 128 / kWideBits;
  auto* tile = reinterpret_cast<WideUnit*>(launch_shared_memory());
  return tile + row * V::tile_cols + (col ^ (row / V::run * kVector));
}

__device__ inline void stash(const Runs& runs) {
  using Vector = Run<32, 4>;
  FOR_EACH_PASS(pass) {
#pragma unroll
    for (int i = 0; i < WideRun::kWords; i += 4) {
      const u32* w = runs[pass].words + i;
      WideUnit* target = stashed(run_row(pass), run_col(pass) + i * 32 / kWideBits);
      *reinterpret_cast<Vector*>(target) = Vector{{w[0], w[1], w[2], w[3]}};
    }
  }
}

__device__ inline void fetch_transposed(Runs& runs) {
  FOR_EACH_PASS(pass) {
    Gathered<WideRun, WideUnit> column;
    column.load(stashed(run_col(pass), run_row(pass)), V::tile_cols * sizeof(WideUnit));
    runs[pass] = column.packed();
  }
}
