#pragma once

#include "backends/cpu/kernels/staging.h"
#include "core/tensor_view.h"

namespace plait::cpu {

/// The order in which an (N, C, ...) tensor is staged without a transposition.
inline Order nearest_order(const TensorView& tensor) {
  const bool has_one_position = tensor.numel() == tensor.shape[0] * tensor.shape[1];
  return has_one_position || (tensor.shape[1] > 1 && tensor.strides[1] == 1) ? Order::ChannelsLast
                                                                             : Order::RowMajor;
}

}  // namespace plait::cpu
