#include <pybind11/pybind11.h>

#include "dtype.h"

PYBIND11_MODULE(_C, m) {
  pybind11::enum_<mylib::DType>(m, "DType")
      .value("BF16", mylib::DType::BF16)
      .value("E4M3", mylib::DType::E4M3)
      .value("E5M2", mylib::DType::E5M2)
      .value("E2M1", mylib::DType::E2M1);
}
