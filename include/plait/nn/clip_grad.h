#pragma once

#include <vector>

#include "plait/tensor.h"

// Clipping changes gradients in place, records nothing, and skips parameters without a gradient.

namespace plait::nn {

/// The norm of all the tensors' elements as one vector. With `error_if_nonfinite`, it throws in
/// place of giving NaN or infinity.
Tensor get_total_norm(const std::vector<Tensor>& tensors, double norm_type = 2,
                      bool error_if_nonfinite = false);

/// Scales the gradients by `max_norm / total_norm`, if that is below 1.
void clip_grads_with_norm_(const std::vector<Tensor>& parameters, double max_norm,
                           const Tensor& total_norm);

/// Scales the gradients so that their total norm is at most `max_norm`. Returns what it was.
Tensor clip_grad_norm_(const std::vector<Tensor>& parameters, double max_norm, double norm_type = 2,
                       bool error_if_nonfinite = false);

/// Limits each element of the gradients to [-clip_value, clip_value].
void clip_grad_value_(const std::vector<Tensor>& parameters, double clip_value);

}  // namespace plait::nn
