// In a ragged output, each row of a tile shares a sector with the next tile. An H100's L2 cache
// merges the two partial writes at no cost while few are pending, but stalls when many are. Square
// tiles have short rows, and so many partial writes. This file has two remedies.
#pragma once

#include "blocks.cuh"
#include "store.cuh"

// With 100 KB of shared memory, a multiprocessor would hold only one thread block with seams.
#if __CUDA_ARCH__ == 890 || __CUDA_ARCH__ >= 1200
constexpr bool kRoomForSeams = false;
#else
constexpr bool kRoomForSeams = true;
#endif

// The better remedy, for transposed codes whose blocks fit in a sector: a tile encodes the last
// rows of the tile above once more, and so can write the sector whole. MXFP8 with columns takes
// 225 us at 16383x8191, against 264 with the other remedy and 328 with neither.
constexpr bool kWithSeams =
    kRoomForSeams && V::columnwise && V::block_rows == 1 && V::block_cols * V::bits <= 8 * kSector;

class RowsAbove {
 public:
  Seams seams;

  // Only starts the loads, so that they are in flight together with the tile's.
  __device__ RowsAbove(const WideUnit* x, i64 row_stride, i64 col_stride, const Tile& tile) {
    if (!kWithSeams || tile.transposed().pitch(V::bits) % kSector == 0) return;
    seams = {tile.top > 0, tile.top + V::tile_rows < tile.rows};
    if (!takes_part()) return;
    if (V::access != Access::strided) col_stride = 1;
    const i64 row = tile.top + run() * V::run, col = tile.left + lesser(column(), tile.width() - 1);
    values_.load(x + row * row_stride + col * col_stride, row_stride * sizeof(WideUnit));
  }

  // Puts their codes before the staged rows of the transposed tile.
  __device__ void stage(float tensor_scale) const {
    if (!takes_part()) return;
    const WideRun values = values_.packed();
    const Scale scale = block_scale(V::per_tensor ? 0 : row_amax(values), tensor_scale);
    staged_rows<CodeRun, kWithSeams>()[column()].run(run()) = encode(values, scale);
  }

 private:
  static constexpr int kRuns = StagedRow<CodeRun>::kRunsBefore;  // of each column
  static_assert(!kWithSeams || V::tile_cols * kRuns <= kThreads);

  __device__ static int column() { return threadIdx.x / kRuns; }
  __device__ static int run() { return int(threadIdx.x % kRuns) - kRuns; }
  __device__ bool takes_part() const { return seams.before && column() < V::tile_cols; }

  Gathered<WideRun, WideUnit> values_;
};

// The second remedy: prefetch the shared sectors of the first `rows` rows. That costs memory
// traffic, and helps only if it comes just before the writes.
__device__ inline void prefetch_row_ends(const u8* codes, const Tile& tile, int rows) {
  const u64 pitch = tile.pitch(V::bits);
  const i64 end = tile.left + V::tile_cols;
  if (pitch % kSector == 0 || end >= tile.cols) return;
  if (threadIdx.x >= lesser(rows, tile.height())) return;
  const u8* next = codes + (tile.top + threadIdx.x) * pitch + u64(end) * V::bits / 8;
  if (reinterpret_cast<u64>(next) % kSector) prefetch(next - 1);
}
