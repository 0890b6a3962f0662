#pragma once

#include <cstdint>

#include "plait/tensor.h"

namespace plait {

/// How the losses of single elements are combined.
enum class Reduction : uint8_t { None, Mean, Sum };

struct NllLossOptions {
  /// One factor for each class. The mean then divides by the sum of the targets' factors.
  Tensor weight{};
  /// Targets of this value have no loss, and do not count in the mean.
  int64_t ignore_index = -100;
  Reduction reduction = Reduction::Mean;
};

/// Minus the log-probability of each target class. `input` is (C) or (N, C, ...), and `target` has
/// that shape without the C. Throws IndexError for a target that is no class.
Tensor nll_loss(const Tensor& input, const Tensor& target, const NllLossOptions& options = {});

/// The first three are as in NllLossOptions.
struct CrossEntropyOptions {
  Tensor weight{};
  int64_t ignore_index = -100;
  Reduction reduction = Reduction::Mean;
  /// The share of each target that is spread evenly over all classes.
  double label_smoothing = 0;
};

/// `nll_loss` of the log-softmax of `input`. A target of the input's shape holds probabilities.
Tensor cross_entropy(const Tensor& input, const Tensor& target,
                     const CrossEntropyOptions& options = {});

struct LossOptions {
  /// One factor for each element.
  Tensor weight{};
  Reduction reduction = Reduction::Mean;
};

/// The squared and the absolute difference. With a weight, the mean divides by its sum.
Tensor mse_loss(const Tensor& input, const Tensor& target, const LossOptions& options = {});
Tensor l1_loss(const Tensor& input, const Tensor& target, const LossOptions& options = {});

/// For the error e: e^2 / (2 beta) up to `beta`, and |e| - beta / 2 beyond.
Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, double beta = 1,
                      Reduction reduction = Reduction::Mean);
/// `delta` times `smooth_l1_loss`. The mean divides by the count, with or without a weight.
Tensor huber_loss(const Tensor& input, const Tensor& target, double delta = 1,
                  const LossOptions& options = {});

/// For probabilities, which must lie in [0, 1]. Logarithms are limited to at least -100.
Tensor binary_cross_entropy(const Tensor& input, const Tensor& target,
                            const LossOptions& options = {});

struct BinaryCrossEntropyWithLogitsOptions {
  /// One factor for each element.
  Tensor weight{};
  Reduction reduction = Reduction::Mean;
  /// A further factor for positive targets.
  Tensor pos_weight{};
};

/// `binary_cross_entropy` of the sigmoid of `input`, accurate also where that would round.
Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                        const BinaryCrossEntropyWithLogitsOptions& options = {});

}  // namespace plait
