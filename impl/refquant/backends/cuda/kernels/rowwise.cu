// Quantizes what a producer makes of each row, by a recipe that needs no other row.
#include "blocks.cuh"
#include "producers.cuh"
#include "store.cuh"

// For each run, the bits of how far its block reaches above zero, and below. Without zero points,
// the first is the amax.
struct Extents {
  u32 above[kPasses] = {}, below[kPasses] = {};

  __device__ void take_in(const Runs& runs) {
    FOR_EACH_PASS(pass) {
      u32 highest = run_amax<kPoisons>(runs[pass]);
      if constexpr (kZeroPoints) {
        float high = 0, low = 0;
#pragma unroll
        for (int i = 0; i < V::run; ++i) {
          const float value = widen(runs[pass].words, i);
          high = fmaxf(high, value), low = fminf(low, value);
        }
        if (highest < kInfinityBits) highest = __float_as_uint(high) & kMagnitudeMask;
        below[pass] = greater(below[pass], __float_as_uint(low) & kMagnitudeMask);
      }
      above[pass] = greater(above[pass], highest);
    }
  }

  __device__ void share_within_blocks() {
    if constexpr (V::per_row) {
      across_row(above, [](u32 a, u32 b) { return greater(a, b); });
      if constexpr (kZeroPoints) across_row(below, [](u32 a, u32 b) { return greater(a, b); });
    } else {
      FOR_EACH_PASS(pass) {
        above[pass] = across_lanes(above[pass], 1, V::block_cols / V::run);
        if (kZeroPoints) below[pass] = across_lanes(below[pass], 1, V::block_cols / V::run);
      }
    }
  }

  __device__ Scale scale(int pass, float tensor_scale) const {
    if constexpr (V::integer) return integer_scale(above[pass], below[pass]);
    return block_scale(above[pass], tensor_scale);
  }
};

constexpr bool kWholeRows = V::per_row || V::producer == Producer::rms_norm;

// The arguments are described in gpu/tiled.py.
extern "C" __global__ void __launch_bounds__(kThreads)
    rowwise(const WideUnit* x, const WeightUnit* weight, WideUnit* residual, u8* codes,
            void* scales, i8* zero_points, const u32* given, u32* amax, i64 rows, i64 cols,
            i64 row_stride, i64 col_stride, i64 eps_bits) {
  const Tile first = kWholeRows ? Tile{rows, cols, i64(blockIdx.x) * V::tile_rows, 0}
                                : Tile::numbered(blockIdx.x, rows, cols);
  const Input input{x, row_stride, col_stride, weight, residual, __uint_as_float(eps_bits)};
  await_earlier_kernels();
  const float tensor_scale = read_tensor_scale(given);
  auto producer = make_producer(input, first);

  Runs runs;
  Extents extents;
  if constexpr (V::per_row) {
    sweep(first, [&](const Tile& tile) {
      producer.produce(runs, tile);
      extents.take_in(runs);
    });
    extents.share_within_blocks();
  }

  u32 largest = 0;
  sweep(first, [&](const Tile& tile) {
    if constexpr (!V::per_row || V::sweeps) producer.produce(runs, tile);
    if constexpr (!V::per_row && !V::per_tensor) {
      extents = {};
      extents.take_in(runs);
      extents.share_within_blocks();
    }
    Codes encoded;
    FOR_EACH_PASS(pass) {
      const Scale scale = extents.scale(pass, tensor_scale);
      encoded[pass] = encode(runs[pass], scale);
      store_block_scale(scales, zero_points, scale, tile, pass);
      if constexpr (V::rule::kind == Kind::given)
        largest = greater(largest, run_amax<false>(runs[pass]));
    }
    store_tile(codes, encoded, tile, V::access == Access::aligned || cols % V::run == 0);
  });
  store_tensor_scale(scales, tensor_scale, given);
  if constexpr (V::rule::kind == Kind::given) fold_max(amax, largest);
}
