cmake_minimum_required(VERSION 3.25)
project(plait VERSION 0.1.0 LANGUAGES C CXX)

option(PLAIT_BUILD_PYTHON "Build the Python extension" OFF)
option(PLAIT_BUILD_TESTS "Build the C++ tests" OFF)
set(PLAIT_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
option(PLAIT_WERROR "Treat compiler warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
# The loops that need -O3 ask for it below; elsewhere it only costs build time.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(PLAIT_WARNINGS -Wall -Wextra $<$<BOOL:${PLAIT_WERROR}>:-Werror>)
# Parsing these is a third of the time that most files take to compile.
set(PLAIT_COMMON_HEADERS <algorithm> <array> <atomic> <cmath> <functional> <iterator> <memory>
  <mutex> <numeric> <optional> <span> <string> <system_error> <vector> <fmt/core.h>)

find_package(dnnl CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(ZLIB REQUIRED)
find_package(JPEG REQUIRED) # libjpeg-turbo, which can decode a crop
find_package(PNG REQUIRED)
find_package(Threads REQUIRED)
find_package(OpenCL)
find_package(PkgConfig REQUIRED)
pkg_check_modules(clblast IMPORTED_TARGET clblast)
find_path(VKFFT_INCLUDE_DIR vkFFT.h)
find_path(XBYAK_INCLUDE_DIR xbyak/xbyak.h REQUIRED) # the assembler, which is all headers
pkg_check_modules(xxhash REQUIRED libxxhash) # only its header is used
find_path(BOOST_MATH_INCLUDE_DIR boost/math/special_functions/bessel.hpp REQUIRED) # all headers too

include(cmake/schema.cmake)
include(cmake/openblas.cmake)

file(GLOB_RECURSE PLAIT_SOURCES CONFIGURE_DEPENDS src/*.cpp)
file(GLOB PLAIT_VISION_SOURCES CONFIGURE_DEPENDS src/vision/*.cpp)
set(PLAIT_MPI_SOURCES ${PROJECT_SOURCE_DIR}/src/distributed/mpi/plugin.cpp)
file(GLOB PLAIT_CUDA_SOURCES CONFIGURE_DEPENDS src/backends/cuda/*.cpp)
file(GLOB PLAIT_OPENCL_SOURCES CONFIGURE_DEPENDS src/backends/opencl/*.cpp)
file(GLOB PLAIT_DUCC_SOURCES CONFIGURE_DEPENDS src/backends/cpu/ducc/*.cpp)
list(REMOVE_ITEM PLAIT_SOURCES ${PLAIT_DUCC_SOURCES}
  ${PLAIT_VISION_SOURCES} ${PLAIT_MPI_SOURCES} ${PLAIT_CUDA_SOURCES} ${PLAIT_OPENCL_SOURCES})
add_library(plait SHARED ${PLAIT_SOURCES} ${PLAIT_GENERATED}/src/autocast_ops.cpp)
add_library(plait::plait ALIAS plait)
if(CMAKE_CXX_COMPILER_ID MATCHES Clang AND fmt_VERSION VERSION_EQUAL 9.1)
  target_sources(plait PRIVATE cmake/fmt_for_clang.cpp)
endif()
target_compile_features(plait PUBLIC cxx_std_20)
target_include_directories(plait
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>
  PRIVATE src ${PLAIT_GENERATED}/src)
target_include_directories(plait SYSTEM PRIVATE ${xxhash_INCLUDE_DIRS} ${XBYAK_INCLUDE_DIR})
target_include_directories(plait SYSTEM PRIVATE ${BOOST_MATH_INCLUDE_DIR})
target_link_libraries(plait PRIVATE
  DNNL::dnnl hwy::hwy fmt::fmt nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX ZLIB::ZLIB
  ${CMAKE_DL_LIBS})
target_compile_definitions(plait PRIVATE
  PLAIT_VERSION="${PROJECT_VERSION}"
  # Leaves the baseline, AVX2, AVX-512 and NEON. Each further target is compiled once more.
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
target_compile_options(plait PRIVATE
  ${PLAIT_WARNINGS} -fno-math-errno -fno-trapping-math -fno-semantic-interposition
  -fvisibility-inlines-hidden)
target_precompile_headers(plait PRIVATE ${PLAIT_COMMON_HEADERS})
# It is never unloaded, as its threads and oneDNN go on calling into it.
target_link_options(plait PRIVATE LINKER:-Bsymbolic-functions LINKER:--no-undefined LINKER:-z,nodelete)
file(GLOB_RECURSE PLAIT_KERNEL_SOURCES CONFIGURE_DEPENDS src/backends/cpu/*.cpp)
# After a precompiled header, Highway's target pragmas put g++ back to that header's -O2.
set_source_files_properties(${PLAIT_KERNEL_SOURCES} PROPERTIES
  COMPILE_OPTIONS $<$<CONFIG:Release>:-O3> SKIP_PRECOMPILE_HEADERS ON)
# It holds the loops of reductions, which -O2 leaves scalar.
set_source_files_properties(src/distributed/relay.cpp PROPERTIES
  COMPILE_OPTIONS $<$<CONFIG:Release>:-O3> SKIP_PRECOMPILE_HEADERS ON)

# Images have a library of their own, so that other programs need no imaging library.
add_library(plait_vision SHARED ${PLAIT_VISION_SOURCES})
add_library(plait::vision ALIAS plait_vision)
target_include_directories(plait_vision PRIVATE src)
target_link_libraries(plait_vision
  PUBLIC plait
  PRIVATE hwy::hwy fmt::fmt JPEG::JPEG PNG::PNG Threads::Threads)
foreach(property COMPILE_DEFINITIONS COMPILE_OPTIONS LINK_OPTIONS)
  get_target_property(value plait ${property})
  set_property(TARGET plait_vision PROPERTY ${property} ${value})
endforeach()
# Resizing must round as Pillow does, on processors with a fused multiply-add too.
target_compile_options(plait_vision PRIVATE -ffp-contract=off)
set_target_properties(plait_vision PROPERTIES EXPORT_NAME vision INSTALL_RPATH $ORIGIN)

set(PLAIT_PLUGINS "")
include(cmake/mpi.cmake)

# The devices are plug-ins too. They share src/backends/gpu, which is in the library. CUDA's needs
# nothing of NVIDIA's to be built.
function(plait_add_device name)
  add_library(${name} MODULE ${ARGN})
  target_include_directories(${name} PRIVATE src ${PLAIT_GENERATED}/src)
  target_link_libraries(${name} PRIVATE plait fmt::fmt ${CMAKE_DL_LIBS})
  target_compile_options(${name} PRIVATE ${PLAIT_WARNINGS})
  target_link_options(${name} PRIVATE LINKER:--no-undefined)
  set_target_properties(${name} PROPERTIES INSTALL_RPATH $ORIGIN)
  add_dependencies(plait_devices ${name})
  set(PLAIT_PLUGINS ${PLAIT_PLUGINS} ${name} PARENT_SCOPE)
endfunction()
add_custom_target(plait_devices)
plait_add_device(plait_cuda ${PLAIT_CUDA_SOURCES})
target_include_directories(plait_cuda SYSTEM PRIVATE ${xxhash_INCLUDE_DIRS})
if(OpenCL_FOUND AND clblast_FOUND AND VKFFT_INCLUDE_DIR)
  plait_add_device(plait_opencl ${PLAIT_OPENCL_SOURCES})
  target_link_libraries(plait_opencl PRIVATE OpenCL::OpenCL PkgConfig::clblast)
  target_compile_definitions(plait_opencl PRIVATE CL_TARGET_OPENCL_VERSION=120)
  target_include_directories(plait_opencl SYSTEM PRIVATE ${VKFFT_INCLUDE_DIR})
  # VkFFT only prints kernels, and is a megabyte of code to optimize.
  set_source_files_properties(src/backends/opencl/fourier_plan.cpp PROPERTIES COMPILE_OPTIONS -O0)
endif()

include(cmake/ducc.cmake)

# What other people's plug-ins build against: headers, and no library.
add_library(plait_plugin INTERFACE)
add_library(plait::plugin ALIAS plait_plugin)
target_compile_features(plait_plugin INTERFACE cxx_std_20)
target_include_directories(plait_plugin INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
set_target_properties(plait_plugin PROPERTIES EXPORT_NAME plugin)

# An installed library goes on finding dependencies that lie outside the system's folders.
set_target_properties(plait plait_vision ${PLAIT_PLUGINS} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
# A wheel has its own rules, in python/, and cannot hold the links of a versioned library.
if(NOT SKBUILD)
  include(cmake/install.cmake)
endif()

if(PLAIT_BUILD_PYTHON)
  add_subdirectory(python)
endif()
if(PLAIT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
  add_subdirectory(tests/cuda)
endif()
if(PLAIT_SANITIZE)
  include(cmake/sanitize.cmake)
endif()
