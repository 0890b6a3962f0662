#pragma once

#include <string_view>

#include "plait/tensor.h"

namespace plait {

/// Whether a resized tensor's values will be read, or are about to be overwritten.
enum class Values : bool { Overwritten, Kept };

/// Lays a contiguous `shape` over the tensor's storage, which grows if it must.
void resize(std::string_view op, const Tensor& tensor, const Dims& shape, Values values);

}  // namespace plait
