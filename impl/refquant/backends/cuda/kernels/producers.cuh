// What is quantized: the input, its RMSNorm or its SiLU-mul, rounded to the input's type.
#pragma once

#include "formats.cuh"
#include "rows.cuh"
#include "store.cuh"

constexpr int kWeightBits = V::weight == Wide::float32 ? 32 : 16;
using WeightUnit = Unsigned<kWeightBits>::type;
using WeightRun = Run<kWeightBits>;

struct Input {
  const WideUnit* x;
  i64 row_stride, col_stride;
  const WeightUnit* weight;
  WideUnit* residual;
  float eps;
};

// Sets each element of a run to `value(i)`.
template <class Value>
__device__ void compute(WideRun& run, Value value) {
  float values[V::run];
#pragma unroll
  for (int i = 0; i < V::run; ++i) values[i] = value(i);
  run = narrow(values);
}

// Each producer is built once for a thread block. It then fills the runs of any of its tiles.
struct Plain {
  const Input& in;

  __device__ Plain(const Input& in, const Tile&) : in(in) {}
  __device__ void produce(Runs& runs, const Tile& tile) const {
    load_tile(runs, in.x, in.row_stride, in.col_stride, tile);
  }
};

struct SiluMul {
  const Input& in;

  __device__ SiluMul(const Input& in, const Tile&) : in(in) {}
  __device__ void produce(Runs& runs, const Tile& tile) const {
    constexpr float kLog2E = 1.44269504f;
    Runs ups;
    load_tile(runs, in.x, in.row_stride, in.col_stride, tile);
    load_tile(ups, in.x + tile.cols * in.col_stride, in.row_stride, in.col_stride, tile);
    FOR_EACH_PASS(pass) {
      compute(runs[pass], [&](int i) {
        const float gate = widen(runs[pass].words, i);
        const float sigmoid = fast_reciprocal(1.0f + fast_exp2(gate * -kLog2E));
        return gate * sigmoid * widen(ups[pass].words, i);
      });
    }
  }
};

class RmsNorm {
 public:
  // Reads the rows, and writes their sum with the residual. A row that fits is kept in registers.
  __device__ RmsNorm(const Input& in, const Tile& first) : in_(in) {
    FOR_EACH_PASS(pass) factors_[pass] = 0;
    sweep(first, [&](const Tile& tile) {
      load_tile(rows_, in.x, in.row_stride, in.col_stride, tile);
      if constexpr (!V::sweeps) load_weights(tile);
      if constexpr (V::residual) add_residual(tile);
      FOR_EACH_PASS(pass) {
#pragma unroll
        for (int i = 0; i < V::run; ++i) {
          const float value = widen(rows_[pass].words, i);
          factors_[pass] = fmaf(value, value, factors_[pass]);
        }
      }
    });
    across_row(factors_, [](float a, float b) { return a + b; });
    FOR_EACH_PASS(pass) factors_[pass] = rsqrtf(factors_[pass] / float(first.cols) + in.eps);
  }

  __device__ void produce(Runs& runs, const Tile& tile) {
    if constexpr (V::sweeps) {
      if constexpr (V::residual) load_tile(rows_, in_.residual, tile.cols, 1, tile);
      else load_tile(rows_, in_.x, in_.row_stride, in_.col_stride, tile);
      load_weights(tile);
    }
    FOR_EACH_PASS(pass) {
      compute(runs[pass], [&](int i) {
        const float normalized = widen(rows_[pass].words, i) * factors_[pass];
        return normalized * widen<V::weight>(weights_[pass].words, i);
      });
    }
  }

 private:
  // Weights nearly always start aligned, also where the rows do not.
  __device__ void load_weights(const Tile& tile) {
    if constexpr (kIsAligned) return load_tile(weights_, in_.weight, 0, 1, tile);
    const bool aligned = reinterpret_cast<u64>(in_.weight) % alignof(WeightRun) == 0;
    const auto is_whole = [&](int pass) { return aligned && tile.remaining(pass) >= V::run; };
    FOR_EACH_PASS(pass) {
      const WeightUnit* first = in_.weight + tile.col(pass);
      weights_[pass] = WeightRun{};
      if (is_whole(pass)) weights_[pass] = *reinterpret_cast<const WeightRun*>(first);
    }
    FOR_EACH_PASS(pass) {
      if (is_whole(pass) || !tile.holds(pass)) continue;
      Gathered<WeightRun, WeightUnit> units;
      units.load(in_.weight + tile.col(pass), sizeof(WeightUnit), tile.remaining(pass));
      weights_[pass] = units.packed();
    }
  }

  __device__ void add_residual(const Tile& tile) {
    Runs earlier;
    load_tile(earlier, in_.residual, tile.cols, 1, tile);
    FOR_EACH_PASS(pass) {
      WideRun& run = rows_[pass];
      compute(run, [&](int i) { return widen(run.words, i) + widen(earlier[pass].words, i); });
      // These sectors were just read, so parts of them cost no more than whole ones.
      WideUnit* target = in_.residual + tile.row(pass) * tile.cols + tile.col(pass);
      if (kIsAligned && tile.holds(pass)) *reinterpret_cast<WideRun*>(target) = run;
    }
    if constexpr (!kIsAligned) store_tile(reinterpret_cast<u8*>(in_.residual), rows_, tile, false);
  }

  static constexpr bool kIsAligned = V::access == Access::aligned;

  const Input& in_;
  Runs rows_;
  WeightRun weights_[kPasses];
  float factors_[kPasses];
};

__device__ inline auto make_producer(const Input& in, const Tile& first) {
  if constexpr (V::producer == Producer::rms_norm) return RmsNorm(in, first);
  else if constexpr (V::producer == Producer::silu_mul) return SiluMul(in, first);
  else return Plain(in, first);
}
