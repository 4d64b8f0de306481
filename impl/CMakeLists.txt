cmake_minimum_required(VERSION 3.18...4.0)
project(refquant LANGUAGES NONE)

# The harness needs no native code, so a machine without a compiler still gets a wheel.
# Where there is a compiler, any error fails the build.
find_program(REFQUANT_COMPILER NAMES c++ g++ clang++ cl icpx)
include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER)
  if(NOT REFQUANT_COMPILER)
    message(WARNING "No C++ compiler was found: dtypegate will work, but refquant will not import.")
    return()
  endif()
  # A compiler exists but does not work: let enable_language say why.
  unset(CMAKE_CXX_COMPILER)
  unset(CMAKE_CXX_COMPILER CACHE)
endif()
enable_language(CXX)

set(PYBIND11_FINDPYTHON ON)
find_package(pybind11 3.0 CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS csrc/*.cpp)
pybind11_add_module(native ${sources})
target_compile_features(native PRIVATE cxx_std_17)
target_link_libraries(native PRIVATE ${CMAKE_DL_LIBS})
install(TARGETS native LIBRARY DESTINATION refquant)
