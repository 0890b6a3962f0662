#pragma once

#include <array>

#include "plait/dtype.h"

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

}  // namespace plait::cuda
