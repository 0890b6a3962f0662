#pragma once

#include <atomic>
#include <span>
#include <string_view>

#include "plait/tensor.h"

// A rank's tile of a split tensor is rank-local, and so is all that is computed from it. A weight
// that met such a tensor would get only this rank's part of its gradient, so that is refused.

namespace plait {

/// Lets a program without tiles pay one load.
inline std::atomic<bool> may_have_rank_local_tensors = false;

bool is_rank_local(const Tensor& tensor);
void set_rank_local(const Tensor& tensor, bool is_local);

inline bool any_rank_local(std::span<const Tensor> tensors) {
  if (!may_have_rank_local_tensors.load(std::memory_order_relaxed)) return false;
  for (const Tensor& tensor : tensors) {
    if (is_rank_local(tensor)) return true;
  }
  return false;
}

/// For an op on a rank-local tensor that autograd records. Throws if one of these operands requires
/// a gradient and is not rank-local too.
void refuse_partial_gradients(std::string_view op, std::span<const Tensor> operands);

}  // namespace plait
