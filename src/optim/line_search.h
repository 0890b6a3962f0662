#pragma once

#include <cstdint>

#include "core/function_ref.h"
#include "plait/tensor.h"

namespace plait::optim {

/// What is known of a loss at one point of a line.
struct LinePoint {
  double step = 0;
  double loss = 0;
  /// The derivative of the loss by `step`.
  double slope = 0;
  /// The search only passes it on.
  Tensor gradient{};
};

struct SearchLimits {
  /// It is exceeded only until some point is better than the origin.
  int64_t evaluations;
  /// Steps that are closer than this count as one.
  double resolution;
};

/// A point whose loss is well below the origin's, and whose slope is flatter: the strong Wolfe
/// conditions. If the limits come first, the result is the best point so far, which may be the
/// origin. A loss or slope that is not finite counts as a step too far.
LinePoint search_strong_wolfe(const LinePoint& origin, double first_step, SearchLimits limits,
                              FunctionRef<LinePoint(double step)> evaluate);

}  // namespace plait::optim
