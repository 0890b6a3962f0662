#pragma once

#include <cstdint>

#include "plait/ops/loss.h"
#include "plait/schema.h"
#include "plait/tensor.h"

// Losses that compare a predicted distribution with a target.

namespace plait {

struct KlDivOptions {
  Reduction reduction = Reduction::Mean;
  /// Whether the target holds logarithms too.
  bool log_target = false;
  /// Makes the mean divide by the size of the first dimension alone, as the divergence needs.
  bool batch_mean = false;
};

/// target * (log(target) - input), where `input` holds log-probabilities.
PLAIT_OP(internal, autocast(Float32))
Tensor kl_div(const Tensor& input, const Tensor& target, const KlDivOptions& options = {});

struct PoissonNllOptions {
  /// Whether `input` is the logarithm of the rate.
  bool log_input = true;
  /// Adds Stirling's approximation of log(target!).
  bool full = false;
  /// Added to a rate before its logarithm is taken.
  double eps = 1e-8;
  Reduction reduction = Reduction::Mean;
};

/// rate - target * log(rate), where `input` is the rate or, with `log_input`, its logarithm.
PLAIT_OP(functional, autocast(Float32),
         "poisson_nll_loss(input, target, log_input=True, full=False, size_average=None, eps=1e-8, "
         "reduce=None, reduction='mean')")
Tensor poisson_nll_loss(const Tensor& input, const Tensor& target,
                        const PoissonNllOptions& options = {});

struct GaussianNllOptions {
  /// Adds the constant log(2 pi) / 2.
  bool full = false;
  /// The least variance. Smaller ones get the gradient of this one.
  double eps = 1e-6;
  Reduction reduction = Reduction::Mean;
};

/// (log(var) + (input - target)^2 / var) / 2. `var` may lack the input's last dimension.
PLAIT_OP(functional)
Tensor gaussian_nll_loss(const Tensor& input, const Tensor& target, const Operand& var,
                         const GaussianNllOptions& options = {});

struct CtcOptions {
  /// The class that stands for no label.
  int64_t blank = 0;
  /// The mean first divides each loss by the length of its target.
  Reduction reduction = Reduction::Mean;
  /// Gives a target that cannot be aligned a loss and a gradient of zero.
  bool zero_infinity = false;
};

/// Minus the log-probability of all the ways to align each target with its steps. `log_probs` is
/// (T, N, C) or (T, C), and `targets` are padded rows or one after another in a vector.
PLAIT_OP(internal, autocast(Float32))
Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets, const Dims& input_lengths,
                const Dims& target_lengths, const CtcOptions& options = {});

}  // namespace plait
