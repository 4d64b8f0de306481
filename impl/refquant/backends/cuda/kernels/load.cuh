// Reading runs into registers, in wide accesses wherever the rows start.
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

// Loads a run at any address from the aligned vectors around it. The first vector is in bounds
// because allocations are aligned; the caller must ensure that the others are.
template <class R>
__device__ R load_shifted(const u8* address) {
  const u32 shift = reinterpret_cast<u64>(address) % alignof(R);
  return shift_down<R>(*reinterpret_cast<const Window<R>*>(address - shift), shift);
}

// A run with a register for each unit. Nothing waits for the loads until it is packed.
template <class R, class Unit>
struct Gathered {
  static constexpr int kPerWord = 4 / sizeof(Unit), kUnits = R::kWords * kPerWord;
  u32 units[kUnits];

  // The first `count` units, `stride` bytes apart, and zeros after them.
  __device__ void load(const void* first, i64 stride, int count = kUnits) {
#pragma unroll
    for (int i = 0; i < kUnits; ++i) {
      const u8* address = static_cast<const u8*>(first) + i * stride;
      units[i] = i < count ? *reinterpret_cast<const Unit*>(address) : 0;
    }
  }

  __device__ R packed() const {
    R run{};
#pragma unroll
    for (int i = 0; i < kUnits; ++i)
      run.words[i / kPerWord] |= units[i] << (i % kPerWord * 8 * sizeof(Unit));
    return run;
  }
};

// Zeros the elements of a run from `count` on.
template <int Bits>
__device__ void clear_from(Run<Bits>& run, int count) {
#pragma unroll
  for (int i = 0; i < Run<Bits>::kWords; ++i)
    run.words[i] &= __funnelshift_lc(~0u, 0, greater(count * Bits - 32 * i, 0));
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

  // Units from the end of the tile to the end of the matrix, which a window may reach into.
  const i64 after = (tile.rows - tile.top - tile.height()) * row_stride +
                    (tile.cols - tile.left - tile.width()) / kPerUnit;
  // Branches stay outside the loops, so that the loads of all passes are in flight together.
  if (V::access == Access::aligned) {
    FOR_EACH_PASS(pass) {
      runs[pass] = R{};
      if (tile.holds(pass)) runs[pass] = *reinterpret_cast<const R*>(address(pass));
    }
  } else if (V::access == Access::shifted && after * sizeof(Unit) >= sizeof(Window<R>)) {
    // Tiles at the edge come this way too: a slow tile would keep its neighbours' writes waiting.
    const auto* anywhere = reinterpret_cast<const u8*>(matrix);
    FOR_EACH_PASS(pass) runs[pass] = load_shifted<R>(tile.holds(pass) ? address(pass) : anywhere);
    if (tile.height() == V::tile_rows && tile.width() == V::tile_cols) return;
    FOR_EACH_PASS(pass) clear_from(runs[pass], tile.remaining(pass));
  } else {
    FOR_EACH_PASS(pass) {
      const int count = (tile.remaining(pass) + kPerUnit - 1) / kPerUnit;
      Gathered<R, Unit> units;
      units.load(address(pass), col_stride * sizeof(Unit), count);
      runs[pass] = units.packed();
    }
  }
}
