// Quantizes a matrix by rows and, from the same read, its transpose.
#include "blocks.cuh"
#include "seams.cuh"
#include "store.cuh"
#include "transpose.cuh"

// Two transposing blocks must fit a multiprocessor, so that one loads while the other stores.
// Zero leaves the register count to the compiler.
constexpr int kResidentBlocks = V::columnwise ? 2 : 0;

// The arguments are described in gpu/tiled.py.
extern "C" __global__ void __launch_bounds__(kThreads, kResidentBlocks)
    quantize(const WideUnit* x, u8* codes, void* scales, u8* codes_t, void* scales_t,
             const u32* given, u32* amax, i64 rows, i64 cols, i64 row_stride, i64 col_stride) {
  const Tile tile = Tile::numbered(blockIdx.x, rows, cols), transposed = tile.transposed();
  await_earlier_kernels();
  if constexpr (V::columnwise) {  // after the loads, these cost more than they save
    prefetch_scales(scales, tile);
    prefetch_scales(scales_t, transposed);
  }
  // Ragged 128x128 takes 156 us with half of its rows, and 172 to 175 with none or all.
  if constexpr (!V::columnwise && V::scale_rows > 1 && V::access != Access::aligned)
    prefetch_row_ends(codes, tile, V::tile_rows / 2);
  const RowsAbove above(x, row_stride, col_stride, tile);
  Runs runs;
  load_tile(runs, x, row_stride, col_stride, tile);
  if constexpr (V::columnwise && !kWithSeams) prefetch_row_ends(codes_t, transposed, V::tile_cols);

  const float tensor_scale = read_tensor_scale(given);
  if (V::amax_given && blockIdx.x == 0 && threadIdx.x == 0) *amax = *given;
  u32 largest = 0;
  if constexpr (V::rule::kind == Kind::given)
    FOR_EACH_PASS(pass) largest = greater(largest, run_amax<false>(runs[pass]));

  if constexpr (V::columnwise) stash(runs);
  above.stage(tensor_scale);
  Codes encoded;
  quantize_tile(encoded, scales, runs, tile, tensor_scale, given);
  store_tile<kWithSeams>(codes, encoded, tile, V::access == Access::aligned || cols % V::run == 0);
  if constexpr (V::columnwise) {
    __syncthreads();
    fetch_transposed(runs);
    quantize_tile(encoded, scales_t, runs, transposed, tensor_scale, given);
    store_tile<kWithSeams>(codes_t, encoded, transposed, rows % V::run == 0, above.seams);
  }
  if constexpr (V::rule::kind == Kind::given) fold_max(amax, largest);
}
