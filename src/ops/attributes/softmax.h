#pragma once

#include <cstdint>
#include <string_view>

namespace plait {

/// One input of rank 1 or more, and one output of its shape.
struct SoftmaxAttributes {
  static constexpr std::string_view kName = "softmax";
  int64_t dim = 0;
  bool logarithm = false;

  friend bool operator==(const SoftmaxAttributes&, const SoftmaxAttributes&) = default;
};

/// Inputs: the output's gradient, and the output. Output: the gradient of the input, which may be
/// the very elements of either.
struct SoftmaxBackwardAttributes {
  static constexpr std::string_view kName = "softmax_backward";
  SoftmaxAttributes forward;

  friend bool operator==(const SoftmaxBackwardAttributes&,
                         const SoftmaxBackwardAttributes&) = default;
};

}  // namespace plait
