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
    const Unit* first = matrix + tile.row(pass) * row_stride + tile.col(pass) / kPerUnit * col_stride;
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
      const int count = tile.holds(pass) ? (tile.width() - run_col(pass) + kPerUnit - 1) / kPerUnit : 0;
      runs[pass] = load_gathered<R, Unit>(address(pass), col_stride * sizeof(Unit), count);
    }
  }
}

// The lanes that share a row store the first `bytes` of their runs at any address. They pass the
// runs through shared memory, to write aligned vectors and only the two ends as single bytes.
template <class R>
__device__ void store_staged(u8* target, const R& run, int bytes) {
  constexpr int kSpan = alignof(R);
  using Vector = Run<8, kSpan>;
  __shared__ R stage[V::warps][32 + 1];  // a window may reach into the spare run
  const int place = lane() % kLanesPerRow;
  const u8* source = reinterpret_cast<const u8*>(&stage[warp()][lane() - place]);
  __syncwarp();
  stage[warp()][lane()] = run;
  __syncwarp();

  const int head = lesser<int>(-reinterpret_cast<u64>(target) % kSpan, bytes);
  const int body = (bytes - head) / kSpan * kSpan;
#pragma unroll
  for (int i = 0; i < R::kBytes / kSpan; ++i) {
    const int at = (i * kLanesPerRow + place) * kSpan;
    if (at >= body) break;
    const auto window = *reinterpret_cast<const Window<Vector>*>(source + at);
    *reinterpret_cast<Vector*>(target + head + at) = shift_down<Vector>(window, head);
  }
#pragma unroll 1
  for (int i = place; i < bytes - body; i += kLanesPerRow) {
    const int at = i < head ? i : i + body;
    target[at] = source[at];
  }
}

// Stores one run of a tile in a contiguous matrix. `whole_runs`: no run crosses the end of a row.
template <int Bits>
__device__ void store_run(u8* matrix, const Run<Bits>& run, const Tile& tile, int pass,
                          bool whole_runs) {
  using R = Run<Bits>;
  u8* row = matrix + tile.row(pass) * ceil_div(tile.cols * Bits, 8);
  // A run longer than one vector would be written in half sectors.
  if (whole_runs && R::kBytes <= 16) {
    if (tile.holds(pass)) *reinterpret_cast<R*>(row + tile.col(pass) / V::run * R::kBytes) = run;
    return;
  }
  const int start = run_col(pass) - lane() % kLanesPerRow * V::run;
  const int count = lesser(greater(tile.width() - start, 0), kLanesPerRow * V::run);
  const int bytes = run_row(pass) < tile.height() ? (count * Bits + 7) / 8 : 0;
  store_staged(row + u64(tile.left + start) / V::run * R::kBytes, run, bytes);
}
