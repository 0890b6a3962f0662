#pragma once

#include <CL/cl.h>

#include <memory>
#include <string_view>
#include <type_traits>

#include "core/check.h"

namespace plait::opencl {

inline bool is_out_of_memory(cl_int status) {
  return status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_RESOURCES ||
         status == CL_OUT_OF_HOST_MEMORY;
}

inline void check(cl_int status, std::string_view call) {
  PLAIT_CHECK_AS(OutOfMemoryError, !is_out_of_memory(status),
                 "opencl is out of memory or resources: {} gave error {}", call, status);
  PLAIT_CHECK(status == CL_SUCCESS, "opencl: {} gave error {}", call, status);
}

template <typename Handle, auto release>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>,
                              std::integral_constant<decltype(release), release>>;

/// Calls `build` again if it could not build a program. PoCL sometimes fails at that without a
/// reason, where another process is putting the same program into its cache.
template <typename Build>
cl_int build_patiently(const Build& build) {
  cl_int status = build();
  for (int retries = 2; retries > 0 && status == CL_BUILD_PROGRAM_FAILURE; --retries) {
    status = build();
  }
  return status;
}

}  // namespace plait::opencl

#define PLAIT_CL(function, ...) ::plait::opencl::check(function(__VA_ARGS__), #function)

/// For the functions that return an object, and give their status through their last argument.
#define PLAIT_CL_MAKE(function, ...)                   \
  [&] {                                                \
    cl_int status = CL_SUCCESS;                        \
    auto* const made = function(__VA_ARGS__, &status); \
    ::plait::opencl::check(status, #function);         \
    return made;                                       \
  }()
