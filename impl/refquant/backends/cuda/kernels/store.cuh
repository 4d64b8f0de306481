// Writing runs to a contiguous matrix, in whole sectors wherever the rows start.
#pragma once

#include "load.cuh"

// A seam joins the rows of two tiles: the later tile also stages the end of the earlier one's rows,
// and writes the sector that they share. See seams.cuh.
struct Seams {
  bool before = false, after = false;
};

// What a warp writes in one pass: `bytes` bytes in each of `rows` rows.
struct Patch {
  static constexpr int kRows = 32 / kLanesPerRow;
  u8* first_row;
  u64 pitch;
  int rows, bytes;

  __device__ u8* row(u32 index) const { return first_row + index * pitch; }
};

// The distance, 1 to 32, back to the start of the sector that holds the byte before this one.
__device__ inline int lag_of(const u8* address) {
  return u32(reinterpret_cast<u64>(address) - 1) % kSector + 1;
}

// A row of a patch in shared memory. Negative indices reach a sector back, into the tile before.
template <class R>
struct StagedRow {
  static constexpr int kRunsBefore = ceil_div(kSector, R::kBytes);
  R runs[kRunsBefore + kLanesPerRow];

  __device__ R& run(int index) { return runs[kRunsBefore + index]; }
  __device__ const u8* byte(int index) const {
    return reinterpret_cast<const u8*>(runs) + (kRunsBefore * R::kBytes + index);
  }
};

// Seams need `AllRows` of the tile staged at once. Otherwise a warp's passes take turns.
template <class R, bool AllRows>
__device__ StagedRow<R>* staged_rows() {
  static_assert(!AllRows || kRunsPerRow == kLanesPerRow);
  __shared__ StagedRow<R> rows[AllRows ? V::tile_rows : V::warps * Patch::kRows];
  return rows;
}

// The whole sectors of a patch, as vectors.
template <class R>
__device__ void store_sectors(const Patch& patch, const StagedRow<R>* staged, Seams seams) {
  constexpr int kSpan = alignof(R);
  using Vector = Run<8, kSpan>;
  const int index = lane() / kLanesPerRow;
  u8* row = patch.row(index);
  const int lag = lag_of(row);
#pragma unroll
  for (int i = 0; i < R::kBytes / kSpan; ++i) {
    const int offset = (i * kLanesPerRow + lane() % kLanesPerRow) * kSpan;
    const int at = offset - lag, sector_end = (offset / kSector + 1) * kSector - lag;
    if (index >= patch.rows || sector_end > patch.bytes) continue;
    if (offset < kSector && !seams.before) continue;
    const auto* window = reinterpret_cast<const Window<Vector>*>(staged[index].byte(at & -kSpan));
    *reinterpret_cast<Vector*>(row + at) = shift_down<Vector>(*window, at);
  }
}

// What is left at both ends of each row, with a lane for each byte of a sector.
template <class R>
__device__ void store_ends(const Patch& patch, const StagedRow<R>* staged, Seams seams) {
  constexpr u32 kBytes = kLanesPerRow * R::kBytes;
  if (seams.before && seams.after) return;
  if (!seams.before && !seams.after && patch.rows >= Patch::kRows && patch.bytes == kBytes) {
    // The two ends add up to one sector, so one store takes both.
    u8* row = patch.first_row;
#pragma unroll
    for (int index = 0; index < Patch::kRows; ++index, row += patch.pitch) {
      const u32 at = (lane() - lag_of(row)) % kBytes;
      row[at] = *staged[index].byte(at);
    }
    return;
  }
#pragma unroll 1
  for (int index = 0; index < lesser(patch.rows, Patch::kRows); ++index) {
    u8* row = patch.row(index);
    const int lag = lag_of(row), head = int(lane()) - lag;
    const int tail = head + lesser((patch.bytes + lag) / kSector * kSector, kBytes);
    if (!seams.before && head >= 0 && head < patch.bytes) row[head] = *staged[index].byte(head);
    if (!seams.after && (tail >= 0 || seams.before) && tail < patch.bytes)
      row[tail] = *staged[index].byte(tail);
  }
}

// Stores a tile. `whole_runs`: no run crosses the end of a row.
template <bool AllRows = false, int Bits>
__device__ void store_tile(u8* matrix, const Run<Bits> (&runs)[kPasses], const Tile& tile,
                           bool whole_runs, Seams seams = {}) {
  using R = Run<Bits>;
  const u64 pitch = tile.pitch(Bits);
  u8* corner = matrix + tile.top * pitch + u64(tile.left) / V::run * R::kBytes;
  const auto address = [&](int pass, u32 of) {
    return corner + u32(run_row(pass, of)) * pitch + u32(run_col(pass, of)) / V::run * R::kBytes;
  };
  // A run longer than one vector would be written in half sectors.
  if (whole_runs && R::kBytes <= 16 && !seams.before && !seams.after) {
    FOR_EACH_PASS(pass) {
      if (tile.holds(pass)) *reinterpret_cast<R*>(address(pass, lane())) = runs[pass];
    }
    return;
  }
  // A warp passes its runs through shared memory, to cut them anew at the borders of sectors.
  FOR_EACH_PASS(pass) {
    const int top = run_row(pass, 0), left = run_col(pass, 0);
    auto* staged = staged_rows<R, AllRows>() + (AllRows ? top : warp() * Patch::kRows);
    __syncwarp();
    staged[lane() / kLanesPerRow].run(lane() % kLanesPerRow) = runs[pass];
    __syncwarp();
    const int count = lesser(greater(tile.width() - left, 0), kLanesPerRow * V::run);
    const Patch patch{address(pass, 0), pitch, tile.height() - top, (count * Bits + 7) / 8};
    store_sectors(patch, staged, seams);
    store_ends(patch, staged, seams);
  }
}
