#pragma once

#include <string_view>

#include "core/fields.h"
#include "core/kernel_type.h"

namespace plait {

/// Inputs: a (..., m, k), b (..., k, n) and an optional bias (n), all of one dtype. The batch
/// dimensions broadcast. The result is a b + bias, of shape (..., m, n).
struct MatmulAttributes {
  static constexpr std::string_view kName = "matmul";
  static constexpr KernelTraits kTraits{.takes_epilogue = true, .kept_input = 1};

  /// Whether `a` is given as (..., k, m).
  bool transpose_a = false;
  /// Whether `b` is given as (..., n, k).
  bool transpose_b = false;
  PLAIT_FIELDS(MatmulAttributes, transpose_a, transpose_b)

  friend bool operator==(const MatmulAttributes&, const MatmulAttributes&) = default;
};

}  // namespace plait
