// Converts refquant::DType at the Python boundary. Include it wherever a DType is bound.
#pragma once

#include <pybind11/gil_safe_call_once.h>
#include <pybind11/pybind11.h>

#include <array>

#include "dtype.h"

namespace refquant {

// The C++ type behind refquant.native.DType. It is not DType itself, which has the caster below.
enum class NativeDType : int {};

using PythonMembers = std::array<pybind11::object, kDTypeCount>;

// The members of refquant.DType by value. An import can release the GIL, so a plain static
// initialiser could deadlock with a second thread.
inline const PythonMembers& python_members() {
  PYBIND11_CONSTINIT static pybind11::gil_safe_call_once_and_store<PythonMembers> cache;
  return cache
      .call_once_and_store_result([] {
        pybind11::object type = pybind11::module_::import("refquant.dtype").attr("DType");
        PythonMembers members;
        for (int value = 0; value < kDTypeCount; ++value) members[value] = type(value);
        return members;
      })
      .get_stored();
}

}  // namespace refquant

namespace pybind11::detail {

template <>
struct type_caster<refquant::DType> {
  PYBIND11_TYPE_CASTER(refquant::DType,
                       io_name("refquant.DType | refquant.native.DType | int", "refquant.DType"));

  // Exact types only: bool and other libraries' IntEnums are ints too, with other meanings.
  bool load(handle source, bool /*convert*/) {
    PyObject* object = source.ptr();
    if (Py_TYPE(object) == Py_TYPE(refquant::python_members()[0].ptr()) ||
        PyLong_CheckExact(object)) {
      int overflow = 0;  // An overflow reads as -1, which is out of range.
      return store(PyLong_AsLongAndOverflow(object, &overflow));
    }
    if (!isinstance<refquant::NativeDType>(source)) return false;
    return store(static_cast<long>(source.cast<refquant::NativeDType>()));
  }

  static handle cast(refquant::DType dtype, return_value_policy, handle) {
    return refquant::python_members().at(static_cast<size_t>(dtype)).inc_ref();
  }

 private:
  bool store(long tag) {
    if (tag < 0 || tag >= refquant::kDTypeCount) return false;
    value = static_cast<refquant::DType>(tag);
    return true;
  }
};

}  // namespace pybind11::detail
