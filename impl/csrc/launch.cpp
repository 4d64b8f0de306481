#include "launch.h"

#include <pybind11/stl.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "dtype_caster.h"
#include "launch_driver.h"

namespace py = pybind11;

namespace refquant {
namespace {

// A kernel in the primary context of a device, which is the one torch uses. It is never unloaded:
// a captured CUDA graph may outlive every reference that we know of.
struct GpuFunction {
  GpuFunction(const std::string& cubin, const std::string& name, int device, unsigned threads,
              unsigned shared_bytes, bool overlaps)
      : device(device), threads(threads), shared_bytes(shared_bytes), overlaps(overlaps) {
    const cuda::Driver& driver = cuda::driver();
    driver.init(0);
    int found = 0;
    driver.get_device(&found, device);
    driver.retain_primary_context(&context, found);
    cuda::ContextScope scope(context);
    cuda::Handle module = nullptr;
    driver.load_module(&module, cubin.data());
    driver.get_function(&handle, module, name.c_str());
    driver.set_attribute(handle, cuda::kMaxDynamicSharedBytes, static_cast<int>(shared_bytes));
  }

  int device;
  unsigned threads, shared_bytes;
  bool overlaps;  // the kernel itself waits for the one before it
  cuda::Handle context = nullptr, handle = nullptr;
};

std::uint64_t to_address(PyObject* result) {
  if (result == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result).cast<std::uint64_t>();
}

// A launch with all but its tensors settled. Kernels take pointers and then 64-bit sizes.
class GpuLaunch {
 public:
  GpuLaunch(GpuFunction function, unsigned blocks, std::vector<DType> operands,
            const std::vector<std::int64_t>& sizes, py::object current_stream,
            std::optional<std::size_t> zeroed)
      : function_(function),
        blocks_(blocks),
        operands_(std::move(operands)),
        zeroed_(zeroed),
        current_stream_(std::move(current_stream)),
        device_(function.device),
        data_ptr_(py::reinterpret_steal<py::object>(PyUnicode_InternFromString("data_ptr"))) {
    if (operands_.size() + sizes.size() > kMaxArguments - kScratchPointers)
      throw py::value_error("too many kernel arguments");
    if (zeroed && *zeroed >= operands_.size()) throw py::value_error("no such operand to zero");
    std::copy(sizes.begin(), sizes.end(), arguments_.begin() + operands_.size());
  }

  void operator()(const py::args& tensors) const {
    if (tensors.size() != operands_.size())
      throw py::type_error("the kernel takes " + std::to_string(operands_.size()) + " tensors");
    Arguments arguments = arguments_;
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      PyObject* tensor = PyTuple_GET_ITEM(tensors.ptr(), i);
      if (tensor == Py_None) continue;
      arguments[i] = to_address(PyObject_CallMethodNoArgs(tensor, data_ptr_.ptr()));
      // On the GPU this would be a fault that ends every later CUDA call of the process.
      if (arguments[i] * 8 % bits(operands_[i]) != 0)
        throw py::value_error("tensor " + std::to_string(i) +
                              " is not aligned to its element size; clone it first");
    }
    std::array<void*, kMaxArguments> pointers;
    for (std::size_t i = 0; i < kMaxArguments; ++i) pointers[i] = &arguments[i];
    const auto stream = reinterpret_cast<cuda::Handle>(
        to_address(PyObject_CallOneArg(current_stream_.ptr(), device_.ptr())));

    py::gil_scoped_release released;  // a launch waits when the stream's queue is full
    const cuda::Driver& driver = cuda::driver();
    cuda::ContextScope scope(function_.context);
    if (zeroed_) driver.fill_words(arguments[*zeroed_], 0, 1, stream);
    const cuda::LaunchConfig config{{blocks_, 1, 1}, {function_.threads, 1, 1},
                                    function_.shared_bytes, stream, &cuda::kOverlap,
                                    function_.overlaps ? 1u : 0u};
    driver.launch(&config, function_.handle, pointers.data(), nullptr);
  }

 private:
  // Triton appends pointers to scratch memory, which our kernels do not use: they stay null.
  static constexpr std::size_t kScratchPointers = 4;
  static constexpr std::size_t kMaxArguments = 20;
  using Arguments = std::array<std::uint64_t, kMaxArguments>;

  GpuFunction function_;
  unsigned blocks_;
  std::vector<DType> operands_;
  std::optional<std::size_t> zeroed_;
  Arguments arguments_{};
  py::object current_stream_;
  py::int_ device_;
  py::object data_ptr_;
};

}  // namespace

void bind_launch(py::module_& module) {
  py::class_<GpuFunction>(module, "_GpuFunction", "A compiled kernel, loaded on a device.")
      .def(py::init<const std::string&, const std::string&, int, unsigned, unsigned, bool>(),
           py::arg("cubin"), py::arg("name"), py::arg("device"), py::arg("threads"),
           py::arg("shared_bytes"), py::arg("overlaps"));
  py::class_<GpuLaunch>(module, "_GpuLaunch", "Call `run` with a tensor or None for each operand.")
      .def(py::init<GpuFunction, unsigned, std::vector<DType>, const std::vector<std::int64_t>&,
                    py::object, std::optional<std::size_t>>(),
           py::arg("function"), py::arg("blocks"), py::arg("operands"), py::arg("sizes"),
           py::arg("current_stream"), py::arg("zeroed"))
      .def("run", &GpuLaunch::operator());
}

}  // namespace refquant
