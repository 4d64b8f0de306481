#include <nanobind/nanobind.h>

enum class Plain { A, B };
enum class Arithmetic { A, B };

NB_MODULE(nanobound, module) {
  nanobind::enum_<Plain>(module, "Plain").value("A", Plain::A).value("B", Plain::B);
  nanobind::enum_<Arithmetic>(module, "Arithmetic", nanobind::is_arithmetic())
      .value("A", Arithmetic::A)
      .value("B", Arithmetic::B);
}
