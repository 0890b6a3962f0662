#pragma once

#include <span>

#include "ops/pointwise/pointwise.h"

namespace plait {

/// A row of plait/pointwise_table.h, with what a binding needs to expose it.
struct PointwiseRow {
  Pointwise function;
  /// The names of the operands after `input`, and then that of the parameter.
  std::vector<const char*> arguments;
  /// The parameter's default, if there is one.
  std::optional<Scalar> parameter;
  const char* doc;
};

std::span<const PointwiseRow* const> pointwise_rows();

}  // namespace plait
