#pragma once

#include <string_view>

#include "plait/ops/linalg.h"

namespace plait::linalg {

/// Square matrices with their LU factors, which are constants. All derivatives go to the matrices,
/// and use the same factors again.
struct Factored {
  Tensor matrices, lu, pivots;

  static Factored of(const Tensor& matrices);

  /// A^-1 B, or with `adjoint` A^-H B. `b` has the same batch dimensions.
  Tensor solve(const Tensor& b, bool adjoint = false) const;
  Tensor inverse(bool adjoint = false) const;
};

}  // namespace plait::linalg
