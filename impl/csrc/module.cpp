// The refquant.native module: a py::enum_ that obeys Python's laws, and functions that take it.
#include <pybind11/pybind11.h>

#include <string>
#include <utility>

#include "dtype_caster.h"
#include "launch.h"

namespace py = pybind11;

namespace refquant {
namespace {

using Enum = py::enum_<NativeDType>;

py::int_ to_int(NativeDType dtype) { return py::int_(static_cast<int>(dtype)); }

// def() would add an overload behind pybind11's own method; assignment replaces it.
template <typename Function>
void replace_method(Enum& type, const char* name, Function&& function) {
  type.attr(name) =
      py::cpp_function(std::forward<Function>(function), py::name(name), py::is_method(type));
}

void add_members(Enum& type) {
#define REFQUANT_MEMBER(name) type.value(#name, static_cast<NativeDType>(DType::name))
  REFQUANT_MEMBER(kByte);
  REFQUANT_MEMBER(kInt16);
  REFQUANT_MEMBER(kInt32);
  REFQUANT_MEMBER(kInt64);
  REFQUANT_MEMBER(kFloat32);
  REFQUANT_MEMBER(kFloat16);
  REFQUANT_MEMBER(kBFloat16);
  REFQUANT_MEMBER(kFloat8E4M3);
  REFQUANT_MEMBER(kFloat8E5M2);
  REFQUANT_MEMBER(kFloat8E8M0);
  REFQUANT_MEMBER(kFloat4E2M1);
  REFQUANT_MEMBER(kFloat6E2M3);
  REFQUANT_MEMBER(kFloat6E3M2);
  REFQUANT_MEMBER(kInt8);
  REFQUANT_MEMBER(kInt4);
#undef REFQUANT_MEMBER
}

// A member hands its integer to Python's comparison, and reflection does the rest. That is why
// refquant.DType needs no __eq__ of its own, and why a foreign operand is merely unequal.
void compare_as_int(Enum& type) {
  for (auto [name, op] : {std::pair{"__eq__", Py_EQ}, {"__ne__", Py_NE}, {"__lt__", Py_LT},
                          {"__le__", Py_LE}, {"__gt__", Py_GT}, {"__ge__", Py_GE}}) {
    replace_method(type, name, [op = op](NativeDType self, py::handle other) {
      PyObject* result = PyObject_RichCompare(to_int(self).ptr(), other.ptr(), op);
      if (result == nullptr) throw py::error_already_set();
      return py::reinterpret_steal<py::object>(result);
    });
  }
  replace_method(type, "__hash__", to_int);
  replace_method(type, "__bool__", [](NativeDType self) { return static_cast<int>(self) != 0; });
}

// A stock py::enum_ builds a new object from any integer, and aborts at pickle protocols 0 and 1.
void look_up_by_value(Enum& type) {
  py::dict members;
  for (auto entry : py::dict(type.attr("__members__"))) members[entry.second] = entry.second;
  type.attr("__new__") = py::staticmethod(py::cpp_function([members](py::handle, py::handle value) {
    if (members.contains(value)) return py::object(members[value]);
    throw py::value_error(std::string(py::repr(value)) + " is not a valid DType");
  }));
  replace_method(type, "__reduce__", [](py::handle self) {
    return py::make_tuple(py::type::of(self), py::make_tuple(to_int(self.cast<NativeDType>())));
  });
}

}  // namespace
}  // namespace refquant

PYBIND11_MODULE(native, module) {
  using namespace refquant;
  module.doc() = "refquant's C++ side.";

  Enum type(module, "DType", "The C++ enum. Members compare and hash like refquant.DType's.");
  add_members(type);
  compare_as_int(type);
  look_up_by_value(type);
  bind_launch(module);

  module.def(
      "identity", [](DType dtype) { return dtype; }, py::arg("dtype"),
      "Take a tag into C++ and back: the result is the refquant.DType member.");
  module.def("bits", &bits, py::arg("dtype"), "The width of a type in bits.");
  module.def(
      "default_element", [] { return DType::kFloat8E4M3; },
      "The element type that FP8 recipes usually take, as a tag that starts in C++.");
}
