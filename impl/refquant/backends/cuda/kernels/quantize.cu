// Quantizes a matrix by rows and, from the same read, its transpose.
#include "formats.cuh"
#include "memory.cuh"
#include "scales.cuh"

using Runs = WideRun[kPasses];

// For each of this thread's runs, the amax of the block that it lies in.
__device__ inline void block_amax(u32 (&amax)[kPasses], const Runs& runs) {
  FOR_EACH_PASS(pass) amax[pass] = run_amax<kByteScales>(runs[pass]);
  const auto across_lanes = [](u32 value, int first, int end) {
#pragma unroll
    for (int step = first; step < end; step *= 2)
      value = greater(value, __shfl_xor_sync(kWholeWarp, value, step));
    return value;
  };
  if constexpr (V::block_rows == 1) {
    FOR_EACH_PASS(pass) amax[pass] = across_lanes(amax[pass], 1, V::block_cols / V::run);
  } else {
    // A square block takes in all the rows of a warp, and perhaps of several.
    constexpr int kWarpsPerBlock = V::block_rows * V::warps / V::tile_rows;
    u32 shared = 0;
    FOR_EACH_PASS(pass) shared = greater(shared, amax[pass]);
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

// Whether this thread stores the scale of its run: it is the first of a block, or of padding.
__device__ inline bool owns_scale(const Tile& tile, int pass) {
  if (run_col(pass) % V::block_cols || run_row(pass) % V::scale_rows) return false;
  if (!V::swizzled) return tile.holds(pass);
  // Tiles start on the borders of the 128 x 4 scale tiles, or divide them evenly.
  const int padded_width = ceil_div(tile.width(), 4 * V::block_cols) * 4 * V::block_cols;
  return run_col(pass) < padded_width;
}

// `tensor_scale` is the multiplier of a per-tensor recipe, or NVFP4's G.
__device__ inline void quantize_tile(const Runs& runs, const Tile& tile, float tensor_scale,
                                     u8* codes, void* scales, bool whole_runs) {
  u32 amax[kPasses];
  if constexpr (!kPerTensor) block_amax(amax, runs);
  FOR_EACH_PASS(pass) {
    Scale scale{tensor_scale};
    if constexpr (V::scaling == Scaling::block) scale = fp8_scale(amax[pass]);
    if constexpr (V::scaling == Scaling::mx) scale = mx_scale(amax[pass]);
    if constexpr (V::scaling == Scaling::nvfp4) scale = nvfp4_scale(amax[pass], tensor_scale);

    CodeRun run = encode(runs[pass], scale.multiplier);
    if (scale.poisoned) run = CodeRun{};
    store_run(codes, run, tile, pass, whole_runs);
    if (!kPerTensor && owns_scale(tile, pass)) {
      const u64 index = scale_index(tile.row(pass), tile.col(pass), tile.cols);
      store_scale(scales, index, !V::swizzled || tile.holds(pass) ? scale.stored : 0);
    }
  }
  if (kPerTensor && blockIdx.x == 0 && threadIdx.x == 0)
    store_scale(scales, 0, float_scale(tensor_scale).stored);
}

// A square tile has only a few bytes of scales in each row. Such a write is slow unless its sector
// is in the L2 cache, so the first tile of each sector fetches it. On an H100, MXFP8 with columns
// takes 194 us instead of 208.
__device__ inline void prefetch_scales(const void* scales, const Tile& tile) {
  constexpr int kScaleBytes = kByteScales ? 1 : 4;
  constexpr int kBytesPerRow = V::tile_cols / V::block_cols * kScaleBytes;
  if (kPerTensor || V::swizzled || V::scale_rows > 1 || threadIdx.x >= tile.height()) return;
  const u64 index = scale_index(tile.top + threadIdx.x, tile.left, tile.cols);
  const u8* first = static_cast<const u8*>(scales) + index * kScaleBytes;
  if (reinterpret_cast<u64>(first) % kSector < kBytesPerRow) prefetch_to_keep(first);
}

// Likewise for ragged rows of codes, which share a sector with a tile that runs much later.
__device__ inline void prefetch_row_ends(const u8* codes, const Tile& tile) {
  const u64 pitch = ceil_div(tile.cols * V::bits, 8);
  if (pitch % kSector == 0 || threadIdx.x >= tile.height()) return;
  const u64 last = ((tile.left + tile.width()) * V::bits - 1) / 8;
  prefetch(codes + (tile.top + threadIdx.x) * pitch + last);
}

// A square tile in shared memory. The vectors of a row are permuted by its number over the run
// length, so that the lanes which read one column meet in no bank.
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
    const auto* first = reinterpret_cast<const u8*>(stashed(run_col(pass), run_row(pass)));
    runs[pass] = load_gathered<WideRun, WideUnit>(first, V::tile_cols * sizeof(WideUnit), V::run);
  }
}

// Two transposing blocks must fit a multiprocessor, so that one loads while the other stores.
// Zero leaves the register count to the compiler.
constexpr int kResidentBlocks = V::columnwise ? 2 : 0;

// The arguments are described in gpu/tiled.py.
extern "C" __global__ void __launch_bounds__(kThreads, kResidentBlocks)
    quantize(const WideUnit* x, u8* codes, void* scales, u8* codes_t, void* scales_t,
             const u32* given, u32* amax, i64 rows, i64 cols, i64 row_stride, i64 col_stride) {
  const Tile tile = Tile::numbered(blockIdx.x, rows, cols);
  await_earlier_kernels();
  if constexpr (V::columnwise) {  // after the loads, these cost more than they save
    prefetch_scales(scales, tile);
    prefetch_scales(scales_t, tile.transposed());
    prefetch_row_ends(codes_t, tile.transposed());
  }
  Runs runs;
  load_tile(runs, x, row_stride, col_stride, tile);

  float tensor_scale = 1.0f;
  if constexpr (V::scaling == Scaling::delayed) tensor_scale = __uint_as_float(*given);
  if constexpr (V::scaling == Scaling::current) tensor_scale = fp8_scale(*given).multiplier;
  if constexpr (V::scaling == Scaling::nvfp4)
    tensor_scale = nvfp4_tensor_scale(__uint_as_float(*given));
  if (V::amax_given && blockIdx.x == 0 && threadIdx.x == 0) *amax = *given;

  u32 largest = 0;
  if constexpr (V::scaling == Scaling::delayed)
    FOR_EACH_PASS(pass) largest = greater(largest, run_amax<false>(runs[pass]));

  if constexpr (V::columnwise) stash(runs);
  const bool whole_runs = V::access == Access::aligned || cols % V::run == 0;
  quantize_tile(runs, tile, tensor_scale, codes, scales, whole_runs);
  if constexpr (V::columnwise) {
    __syncthreads();
    fetch_transposed(runs);
    quantize_tile(runs, tile.transposed(), tensor_scale, codes_t, scales_t, rows % V::run == 0);
  }
  if constexpr (V::scaling == Scaling::delayed) fold_max(amax, largest);
}
