#pragma once

#include <initializer_list>
#include <limits>
#include <string>

#include "core/check.h"
#include "ops/attributes/require.h"
#include "plait/tensor.h"

// Checks on values are ops, so that a graph makes them too. They pass on the meta device.

namespace plait {

/// Throws unless `condition` holds everywhere. Each of `shown` has one element, and takes the place
/// of a "{}" in the message.
void require(const Tensor& condition, RequireAttributes failure,
             std::initializer_list<Tensor> shown = {});

/// Throws if an element is NaN or outside [low, high], and shows it in place of the "{}".
void require_within(const Tensor& values, std::string message, double low,
                    double high = std::numeric_limits<double>::infinity());

/// For an op whose result's shape depends on values. This is no op, and throws on the meta device.
inline void check_has_values(std::string_view op, const Tensor& input) {
  PLAIT_CHECK_AS(NotImplementedError, !input.device().is_meta(),
                 "{}: expected a tensor with values, which decide the result's shape, but got one "
                 "on the meta device",
                 op);
}

}  // namespace plait
