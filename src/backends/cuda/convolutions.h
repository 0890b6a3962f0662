#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "backends/cuda/libraries.h"
#include "backends/gpu/target.h"

namespace plait::cuda {

/// The alpha and beta of cuBLAS and cuDNN: doubles for float64, and otherwise floats.
class Factors {
 public:
  Factors(DType dtype, double alpha, double beta)
      : is_wide_(dtype == DType::Float64),
        wide_{alpha, beta},
        narrow_{static_cast<float>(alpha), static_cast<float>(beta)} {}

  const void* alpha() const { return at(0); }
  const void* beta() const { return at(1); }

 private:
  const void* at(size_t i) const {
    return is_wide_ ? static_cast<const void*>(&wide_[i]) : &narrow_[i];
  }

  bool is_wide_;
  std::array<double, 2> wide_;
  std::array<float, 2> narrow_;
};

/// One stream's use of cuDNN. Its context must be current.
class Convolutions {
 public:
  Convolutions(const CudnnApi& api, Handle stream);

  /// False, having done nothing, if cuDNN has no deterministic way.
  bool run(const gpu::Convolution& pass, plugin::Services& services);

 private:
  using Descriptor = std::unique_ptr<void, int (*)(Handle)>;

  struct Method {
    int algorithm;
    int math;
    size_t workspace_bytes;
  };

  struct Plan {
    /// In the order of Convolution::Result.
    std::array<Descriptor, 3> arrays;
    Descriptor convolution;
    /// The fastest first.
    std::vector<Method> methods{};
  };

  std::optional<Plan> describe(const gpu::Convolution& pass) const;
  std::optional<Plan> make_plan(const gpu::Convolution& pass) const;

  const CudnnApi& api_;
  Handle handle_ = nullptr;
  std::map<std::vector<int64_t>, std::optional<Plan>> plans_;
};

}  // namespace plait::cuda
