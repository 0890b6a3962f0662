#pragma once

#include <functional>

#include "core/op.h"
#include "plait/ops/batch_norm.h"

namespace plait {

/// The mean and the biased variance of each channel of an (N, C, ...) tensor that is not empty.
TensorList channel_statistics(const Tensor& input);

/// How a batch of which other processes hold parts is normalized.
struct SharedBatch {
  /// Gives the whole batch's mean and variance, and its values per channel.
  std::function<TensorList(const Tensor& input)> statistics;
  /// Adds up the parts' vectors.
  std::function<TensorList(const TensorList& sums)> total;
};

/// `batch_norm` in training. It can be differentiated once.
Tensor shared_batch_norm(const Tensor& input, const Tensor& running_mean, const Tensor& running_var,
                         const Tensor& weight, const Tensor& bias, const BatchNormOptions& options,
                         const SharedBatch& batch);

}  // namespace plait
