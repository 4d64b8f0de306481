// The few CUDA driver calls that we need. They are looked up on first use, so building takes no
// CUDA toolkit and importing starts nothing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <stdexcept>
#include <string>

#ifndef _WIN32
#include <dlfcn.h>
#endif

namespace refquant::cuda {

using Handle = void*;  // a context, module, function or stream

inline void* symbol(const char* name) {
#ifdef _WIN32
  throw std::runtime_error("refquant's GPU kernels need Linux; use backend='torch'");
#else
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  if (!library)
    throw std::runtime_error("cannot load libcuda.so.1: is the NVIDIA driver installed?");
  if (void* found = dlsym(library, name)) return found;
  throw std::runtime_error(std::string("the NVIDIA driver is too old: it lacks ") + name);
#endif
}

// A driver function that throws unless it succeeds.
template <typename... Args>
class Call {
 public:
  explicit Call(const char* name)
      : name_(name), function_(reinterpret_cast<int (*)(Args...)>(symbol(name))) {}

  int status(Args... args) const noexcept { return function_(args...); }

  void operator()(Args... args) const {
    const int code = status(args...);
    if (code == 0) return;
    const char* text = nullptr;
    Call<int, const char**>("cuGetErrorString").status(code, &text);
    throw std::runtime_error(std::string(name_) + " failed with CUDA error " +
                             std::to_string(code) + ": " + (text ? text : "unknown error"));
  }

 private:
  const char* name_;
  int (*function_)(Args...);
};

// CUlaunchAttribute and CUlaunchConfig.
struct LaunchAttribute {
  int id;
  alignas(8) int value[16];
};
struct LaunchConfig {
  unsigned grid[3], block[3], shared_bytes;
  Handle stream;
  const LaunchAttribute* attributes;
  unsigned attribute_count;
};

// CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, switched on.
inline constexpr LaunchAttribute kOverlap{6, {1}};

struct Driver {
  Call<unsigned> init{"cuInit"};
  Call<int*, int> get_device{"cuDeviceGet"};
  Call<Handle*, int> retain_primary_context{"cuDevicePrimaryCtxRetain"};
  Call<Handle*> current_context{"cuCtxGetCurrent"};
  Call<Handle> push_context{"cuCtxPushCurrent_v2"};
  Call<Handle*> pop_context{"cuCtxPopCurrent_v2"};
  Call<Handle*, const void*> load_module{"cuModuleLoadData"};
  Call<Handle*, Handle, const char*> get_function{"cuModuleGetFunction"};
  Call<Handle, int, int> set_attribute{"cuFuncSetAttribute"};
  Call<std::uint64_t, unsigned, std::size_t, Handle> fill_words{"cuMemsetD32Async"};
  Call<const LaunchConfig*, Handle, void**, void**> launch{"cuLaunchKernelEx"};
};

inline constexpr int kMaxDynamicSharedBytes = 8;  // a CUfunction_attribute

inline const Driver& driver() {
  static const Driver instance;
  return instance;
}

// Makes a context current for a scope. The thread may have another device's, or none.
class ContextScope {
 public:
  explicit ContextScope(Handle context) {
    Handle current = nullptr;
    driver().current_context(&current);
    pushed_ = current != context;
    if (pushed_) driver().push_context(context);
  }
  ContextScope(const ContextScope&) = delete;
  ~ContextScope() noexcept(false) {
    Handle popped = nullptr;
    if (!pushed_) return;
    if (std::uncaught_exceptions()) driver().pop_context.status(&popped);
    else driver().pop_context(&popped);
  }

 private:
  bool pushed_;
};

}  // namespace refquant::cuda
