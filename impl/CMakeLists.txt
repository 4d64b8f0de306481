cmake_minimum_required(VERSION 3.18...4.0)
project(refquant LANGUAGES NONE)

# The harness needs no native code, so a machine without a compiler still gets a wheel.
# Where there is one, a compile error fails the build.
include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER)
  message(WARNING "No working C++ compiler: dtypegate will work, but refquant will not import.")
  return()
endif()
enable_language(CXX)

set(PYBIND11_FINDPYTHON ON)
find_package(pybind11 3.0 CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS csrc/*.cpp)
pybind11_add_module(native ${sources})
target_compile_features(native PRIVATE cxx_std_17)
target_link_libraries(native PRIVATE ${CMAKE_DL_LIBS})
install(TARGETS native LIBRARY DESTINATION refquant)
