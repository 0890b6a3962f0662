#pragma once

#include <optional>
#include <string_view>

#include "plait/tensor.h"

namespace plait::linalg {

/// The sum of the singular values over two dimensions for a `p` of 1, and the largest or smallest
/// for an infinite one.
Tensor norm_of_singular_values(std::string_view op, const Tensor& input, double p, const Dims& dims,
                               bool keepdim, std::optional<DType> dtype);

}  // namespace plait::linalg
