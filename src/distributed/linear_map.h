#pragma once

#include <functional>
#include <string_view>

#include "plait/tensor.h"

namespace plait::distributed {

using Map = std::function<Tensor(const Tensor&)>;

/// `forward(input)`, whose gradient is `transpose` of the result's. Without one, that is passed on.
/// Both run outside autograd, and `name` is a literal such as "GatherBackward0".
Tensor linear_map(std::string_view name, const Tensor& input, Map forward, Map transpose);

}  // namespace plait::distributed
