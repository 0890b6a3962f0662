#pragma once

#include <string_view>

namespace plait {

/// Inputs: a (..., m, k), b (..., k, n) and an optional bias (n), all of one dtype. The batch
/// dimensions broadcast. The result is a b + bias, of shape (..., m, n).
struct MatmulAttributes {
  static constexpr std::string_view kName = "matmul";

  /// Whether `a` is given as (..., k, m).
  bool transpose_a = false;
  /// Whether `b` is given as (..., n, k).
  bool transpose_b = false;

  friend bool operator==(const MatmulAttributes&, const MatmulAttributes&) = default;
};

}  // namespace plait
