#pragma once

#include <memory>
#include <string_view>

#include "backends/cuda/api.h"

namespace plait::cuda {

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define PLAIT_MEMBER(Result, name, ...) Result (*name)(__VA_ARGS__) = nullptr;

/// Each `check` throws unless `status` is that of success.
struct DriverApi {
  PLAIT_DRIVER_FUNCTIONS(PLAIT_MEMBER)
  void check(int status, std::string_view call) const;
};

struct NvrtcApi {
  PLAIT_NVRTC_FUNCTIONS(PLAIT_MEMBER)
  void check(int status, std::string_view call) const;
};

struct CublasApi {
  PLAIT_CUBLAS_FUNCTIONS(PLAIT_MEMBER)
  void check(int status, std::string_view call) const;
};

struct CufftApi {
  PLAIT_CUFFT_FUNCTIONS(PLAIT_MEMBER)
  void check(int status, std::string_view call) const;
};

struct CudnnApi {
  PLAIT_CUDNN_FUNCTIONS(PLAIT_MEMBER)
  void check(int status, std::string_view call) const;
};

#undef PLAIT_MEMBER

/// These load their libraries on first use, and throw if they cannot.
const DriverApi& driver();
const NvrtcApi& nvrtc();
const CublasApi& cublas();
const CufftApi& cufft();
/// Null unless one that suits the driver is installed. It throws if that cannot be loaded.
const CudnnApi* cudnn();

/// What one of the libraries has made, with the function that destroys it.
using Owned = std::unique_ptr<void, int (*)(Handle)>;

/// 13000 for a driver of CUDA 13.0.
int driver_version();
int attribute_of(int index, int attribute);
/// 90 for a device of capability 9.0.
int architecture_of(int index);

}  // namespace plait::cuda

#define PLAIT_CALL(api, function, ...) (api).check((api).function(__VA_ARGS__), #function)
