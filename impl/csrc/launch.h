// Loads and launches GPU kernels through the CUDA driver.
#pragma once

#include <pybind11/pybind11.h>

namespace refquant {

// Adds the classes _GpuFunction and _GpuLaunch.
void bind_launch(pybind11::module_& module);

}  // namespace refquant
