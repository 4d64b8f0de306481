// Enough of CUDA to run the kernels on a CPU. Each thread of a block is a fiber that runs until
// it meets a barrier, so one that reads too early sees stale memory every time.
#pragma once

#include <ucontext.h>

#include <bit>
#include <cmath>
#include <cstdint>
#include <functional>
#include <utility>

#define __device__
#define __global__
#define __launch_bounds__(...)
#define __shared__ static

struct Index {
  unsigned x;
};
static Index threadIdx, blockIdx, gridDim;

namespace host {

constexpr int kMaxThreads = 1024;
static ucontext_t scheduler, fibers[kMaxThreads];
static char stacks[kMaxThreads][1 << 15];
static unsigned threads, running;
static std::function<void()> body;

struct Barrier {
  unsigned arrived, generation;
  void wait(unsigned count) {
    const unsigned mine = generation;
    if (++arrived == count) arrived = 0, ++generation;
    while (generation == mine) swapcontext(&fibers[threadIdx.x], &scheduler);
  }
};
static Barrier of_block, of_warp[kMaxThreads / 32];

inline void run_block() {
  static bool finished[kMaxThreads];
  for (unsigned i = 0; i < threads; ++i) {
    getcontext(&fibers[i]);
    fibers[i].uc_stack = {stacks[i], 0, sizeof stacks[i]};
    fibers[i].uc_link = &scheduler;
    makecontext(&fibers[i], +[] { body(), finished[threadIdx.x] = true, --running; }, 0);
    finished[i] = false;
  }
  for (running = threads; running > 0;)
    for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x)
      if (!finished[threadIdx.x]) swapcontext(&scheduler, &fibers[threadIdx.x]);
}

template <class... Args>
void launch(void (*kernel)(Args...), unsigned blocks, unsigned count, const std::uint64_t* words) {
  body = [=] {
    [&]<std::size_t... I>(std::index_sequence<I...>) {
      kernel(std::bit_cast<Args>(words[I])...);
    }(std::index_sequence_for<Args...>{});
  };
  threads = count, gridDim.x = blocks;
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) run_block();
}

}  // namespace host

inline void __syncthreads() { host::of_block.wait(host::threads); }
inline void __syncwarp() { host::of_warp[threadIdx.x / 32].wait(32); }

template <class T>
T __shfl_xor_sync(unsigned, T value, int step) {
  static T offered[host::kMaxThreads];
  offered[threadIdx.x] = value;
  __syncwarp();
  value = offered[threadIdx.x ^ step];
  __syncwarp();
  return value;
}

inline unsigned __reduce_max_sync(unsigned mask, unsigned value) {
  for (int step = 1; step < 32; step *= 2)
    value = std::max(value, __shfl_xor_sync(mask, value, step));
  return value;
}

inline void atomicMax(unsigned* target, unsigned value) { *target = std::max(*target, value); }
inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
inline unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }

inline float rsqrtf(float value) { return 1 / std::sqrt(value); }

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
  unsigned result = 0;
  for (int i = 0; i < 4; ++i)
    result |= ((std::uint64_t{high} << 32 | low) >> (selectors >> 4 * i) % 8 * 8 & 0xFF) << 8 * i;
  return result;
}

inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return (std::uint64_t{high} << 32 | low) << shift % 32 >> 32;
}

inline unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned shift) {
  return (std::uint64_t{high} << 32 | low) << std::min(shift, 32u) >> 32;
}

inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return (std::uint64_t{high} << 32 | low) >> shift % 32;
}
