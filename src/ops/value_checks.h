#pragma once

#include <initializer_list>
#include <limits>
#include <string>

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

}  // namespace plait
