// The ways in which pybind11 binds an enum.
#include <pybind11/native_enum.h>
#include <pybind11/pybind11.h>

namespace py = pybind11;

enum class Stock { A, B, Alias = B };
enum class Native { A, B };
enum class Forcing { A, B };

PYBIND11_MODULE(bound, module) {
  py::enum_<Stock>(module, "Stock")
      .value("A", Stock::A)
      .value("B", Stock::B)
      .value("Alias", Stock::Alias);
  py::native_enum<Native>(module, "Native", "enum.IntEnum")
      .value("A", Native::A)
      .value("B", Native::B)
      .finalize();
  // Forces the other operand to an int, so `== None` raises.
  py::enum_<Forcing>(module, "Forcing")
      .value("A", Forcing::A)
      .value("B", Forcing::B)
      .def(
          "__eq__",
          [](Forcing self, py::object other) { return int(self) == other.cast<int>(); },
          py::prepend());
}
