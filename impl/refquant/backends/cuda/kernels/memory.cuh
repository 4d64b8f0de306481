// Moving runs between global memory and registers, in wide accesses wherever the rows start.
#pragma once

#include "tile.cuh"

// The aligned vectors that cover a run which starts within the first of them.
template <class R>
using Window = Run<8, R::kBytes + alignof(R), alignof(R)>;

// The run that starts `shift` bytes into a window. Registers cannot be indexed at run time, so
// whole words move by one conditional step for each bit of the shift.
template <class R, int Step = alignof(R) / 8>
__device__ R shift_down(Window<R> window, u32 shift) {
  u32* words = window.words;
  if constexpr (Step > 0) {
#pragma unroll
    for (int i = 0; i < R::kWords + Step; ++i) {
      const u32 here = words[i], further = words[i + Step];
      words[i] = shift & (4 * Step) ? further : here;
    }
    return shift_down<R, Step / 2>(window, shift);
  } else {
    R run;
#pragma unroll
    for (int i = 0; i < R::kWords; ++i)
      run.words[i] = __funnelshift_r(words[i], words[i + 1], 8 * shift);
    return run;
  }
}

// A run at any address, from the aligned vectors around it. Those must all be readable.
template <class R>
__device__ R load_shifted(const u8* address) {
  const u32 shift = reinterpret_cast<u64>(address) % alignof(R);
  return shift_down<R>(*reinterpret_cast<const Window<R>*>(address - shift), shift);
}

// The first `count` units of a run, `stride` bytes apart, and zeros after them.
template <class R, class Unit>
__device__ R load_gathered(const u8* address, i64 stride, int count) {
  constexpr int kPerWord = 4 / sizeof(Unit);
  u32 units[R::kWords * kPerWord] = {};
#pragma unroll
  for (int i = 0; i < R::kWords * kPerWord; ++i)
    if (i < count) units[i] = *reinterpret_cast<const Unit*>(address + i * stride);
  R run{};
#pragma unroll
  for (int i = 0; i < R::kWords * kPerWord; ++i)
    run.words[i / kPerWord] |= units[i] << (i % kPerWord * 8 * sizeof(Unit));
  return run;
}

// This thread's runs of a tile, with zeros outside the matrix. Strides count units: elements, or
// bytes where elements are smaller.
template <class Unit, int Bits>
__device__ void load_tile(Run<Bits> (&runs)[kPasses], const Unit* matrix, i64 row_stride,
                          i64 col_stride, const Tile& tile) {
  using R = Run<Bits>;
  constexpr int kPerUnit = 8 * sizeof(Unit) / Bits;
  if (V::access != Access::strided) col_stride = 1;
  const auto address = [&](int pass) {
    const Unit* first =
        matrix + tile.row(pass) * row_stride + tile.col(pass) / kPerUnit * col_stride;
    return reinterpret_cast<const u8*>(first);
  };

  // Branches stay outside the loops, so that the loads of all passes are in flight together.
  bool inside = V::access == Access::shifted;
  FOR_EACH_PASS(pass) {
    inside &= tile.holds(pass) && tile.col(pass) > 0 && tile.col(pass) + 2 * V::run <= tile.cols;
  }
  if (V::access == Access::aligned) {
    FOR_EACH_PASS(pass) {
      runs[pass] = R{};
      if (tile.holds(pass)) runs[pass] = *reinterpret_cast<const R*>(address(pass));
    }
  } else if (inside) {
    FOR_EACH_PASS(pass) runs[pass] = load_shifted<R>(address(pass));
  } else {
    FOR_EACH_PASS(pass) {
      const int count =
          tile.holds(pass) ? (tile.width() - run_col(pass) + kPerUnit - 1) / kPerUnit : 0;
      runs[pass] = load_gathered<R, Unit>(address(pass), col_stride * sizeof(Unit), count);
    }
  }
}

// A warp stores its runs as `bytes` bytes in each of `rows` rows, at any addresses. It passes them
// through shared memory, to write whole sectors as vectors and both ends of a row in one store:
// every write to a part of a sector costs the L2 cache about as much as several whole ones.
template <class R>
__device__ void store_staged(u8* first_row, u64 pitch, int rows, int bytes, const R& run) {
  constexpr u32 kSpan = alignof(R);
  using Vector = Run<8, kSpan>;
  __shared__ R stage[V::warps][32 + 1];  // a window may reach into the spare run
  __syncwarp();
  stage[warp()][lane()] = run;
  __syncwarp();

  struct Row {
    const u8* source;
    u8* target;
    u32 head, body;  // the bytes before the first whole sector, and those in whole sectors
  };
  const auto row_at = [&](int index) {
    u8* target = first_row + index * pitch;
    const u32 head = lesser<u32>(-reinterpret_cast<u64>(target) % kSector, bytes);
    const auto* source = reinterpret_cast<const u8*>(&stage[warp()][index * kLanesPerRow]);
    return Row{source, target, head, (bytes - head) / kSector * kSector};
  };

  const int own = lane() / kLanesPerRow;
  const Row mine = row_at(own);
#pragma unroll
  for (int i = 0; i < R::kBytes / kSpan; ++i) {
    const u32 at = (i * kLanesPerRow + lane() % kLanesPerRow) * kSpan;
    if (own >= rows || at >= mine.body) break;
    const auto* window = mine.source + mine.head / kSpan * kSpan + at;
    *reinterpret_cast<Vector*>(mine.target + mine.head + at) =
        shift_down<Vector>(*reinterpret_cast<const Window<Vector>*>(window), mine.head);
  }
#pragma unroll
  for (int index = 0; index < 32 / kLanesPerRow; ++index) {
    if (index >= rows) break;
    const Row row = row_at(index);
#pragma unroll 1
    for (u32 i = lane(); i < bytes - row.body; i += 32) {
      const u32 at = i < row.head ? i : i + row.body;
      row.target[at] = row.source[at];
    }
  }
}

// Stores one run of a tile in a contiguous matrix. `whole_runs`: no run crosses the end of a row.
template <int Bits>
__device__ void store_run(u8* matrix, const Run<Bits>& run, const Tile& tile, int pass,
                          bool whole_runs) {
  using R = Run<Bits>;
  const u64 pitch = ceil_div(tile.cols * Bits, 8);
  // A run longer than one vector would be written in half sectors.
  if (whole_runs && R::kBytes <= 16) {
    u8* row = matrix + tile.row(pass) * pitch;
    if (tile.holds(pass)) *reinterpret_cast<R*>(row + tile.col(pass) / V::run * R::kBytes) = run;
    return;
  }
  const int top = run_row(pass, 0), left = run_col(pass, 0);
  const int count = lesser(greater(tile.width() - left, 0), kLanesPerRow * V::run);
  u8* first_row = matrix + (tile.top + top) * pitch + u64(tile.left + left) / V::run * R::kBytes;
  store_staged(first_row, pitch, tile.height() - top, (count * Bits + 7) / 8, run);
}
