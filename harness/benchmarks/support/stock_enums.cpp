// refquant.DType's members in the two kinds of enum that pybind11 offers, both left as they come.
#include <pybind11/native_enum.h>
#include <pybind11/pybind11.h>

#include <string>

namespace py = pybind11;

enum class Stock : int {};
enum class Native : int {};

PYBIND11_MODULE(stock_enums, module) {
  py::enum_<Stock> stock(module, "Stock");
  py::native_enum<Native> native(module, "Native", "enum.IntEnum");
  for (py::handle member : py::module_::import("refquant").attr("DType")) {
    const auto name = member.attr("name").cast<std::string>();
    stock.value(name.c_str(), Stock{member.cast<int>()});
    native.value(name.c_str(), Native{member.cast<int>()});
  }
  native.finalize();
  module.def("stock_identity", [](Stock tag) { return tag; });
  module.def("native_identity", [](Native tag) { return tag; });
}
