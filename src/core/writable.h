#pragma once

#include <string_view>

#include "core/check.h"
#include "core/tensor_impl.h"

namespace plait {

/// Comes before every write, since one to read-only memory would end the process.
inline void check_writable(std::string_view op, const Tensor& tensor) {
  PLAIT_CHECK(!tensor.impl().storage->is_read_only(),
              "{}: expected a tensor that can be written to, but got one of shape {} over "
              "read-only memory; clone() it first",
              op, tensor.shape());
}

}  // namespace plait
