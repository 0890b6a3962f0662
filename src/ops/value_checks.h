#pragma once

#include <limits>
#include <optional>

#include "plait/tensor.h"

namespace plait {

/// An element that is NaN or outside [low, high], if there is one. `meta` tensors have none.
inline std::optional<double> value_outside(const Tensor& values, double low,
                                           double high = std::numeric_limits<double>::infinity()) {
  if (values.numel() == 0 || values.device().is_meta()) return std::nullopt;
  const Tensor plain = values.detach();
  for (const double extreme : {plain.amin().item<double>(), plain.amax().item<double>()}) {
    if (!(extreme >= low && extreme <= high)) return extreme;
  }
  return std::nullopt;
}

}  // namespace plait
