#pragma once

#include <span>

#include "core/deferral.h"
#include "core/op.h"
#include "plait/ops/indexing.h"

namespace plait::optim {

/// Has `update(param, grad, moments)` step copies of some rows, and writes those back. The number
/// of rows differs from step to step, so a graph would never serve twice, and none is made.
inline void update_rows(const Tensor& rows, const Tensor& param, const Tensor& grad,
                        std::span<Tensor> moments, const auto& update) {
  const Eagerly without_a_graph;
  const Tensor values = index_select(param, 0, rows);
  TensorList own_moments;
  for (const Tensor& moment : moments) own_moments.push_back(index_select(moment, 0, rows));
  update(values, index_select(grad, 0, rows), std::span<Tensor>(own_moments));
  index_copy_(param, 0, rows, values);
  for (size_t i = 0; i < moments.size(); ++i) index_copy_(moments[i], 0, rows, own_moments[i]);
}

}  // namespace plait::optim
