#pragma once

#include <cstdint>

#include "plait/schema.h"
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
/// that shape without the C. A target that is no class is an IndexError, unless it equals
/// `ignore_index`. `weight` has a factor for each class, and the mean divides by the sum of the
/// targets' factors.
PLAIT_OP(functional, autocast(Float32),
         "nll_loss(input, target, weight=None, size_average=None, ignore_index=-100, reduce=None, "
         "reduction='mean')")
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
/// `label_smoothing` is the share of each target that is spread evenly over all classes.
PLAIT_OP(functional, autocast(Float32),
         "cross_entropy(input, target, weight=None, size_average=None, ignore_index=-100, "
         "reduce=None, reduction='mean', label_smoothing=0.0)")
Tensor cross_entropy(const Tensor& input, const Tensor& target,
                     const CrossEntropyOptions& options = {});

struct LossOptions {
  /// One factor for each element.
  Tensor weight{};
  Reduction reduction = Reduction::Mean;
};

/// The squared difference. With a weight for each element, the mean divides by their sum.
PLAIT_OP(functional, autocast(Float32),
         "mse_loss(input, target, size_average=None, reduce=None, reduction='mean', weight=None)")
Tensor mse_loss(const Tensor& input, const Tensor& target, const LossOptions& options = {});

/// The absolute difference. With a weight for each element, the mean divides by their sum.
PLAIT_OP(functional, autocast(Float32),
         "l1_loss(input, target, size_average=None, reduce=None, reduction='mean', weight=None)")
Tensor l1_loss(const Tensor& input, const Tensor& target, const LossOptions& options = {});

/// For the error e: e^2 / (2 beta) up to `beta`, and |e| - beta / 2 beyond.
PLAIT_OP(
    functional, autocast(Float32),
    "smooth_l1_loss(input, target, size_average=None, reduce=None, reduction='mean', beta=1.0)")
Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, double beta = 1,
                      Reduction reduction = Reduction::Mean);

/// `delta` times `smooth_l1_loss`. The mean divides by the count, with or without a weight.
PLAIT_OP(functional, autocast(Float32),
         "huber_loss(input, target, reduction='mean', delta=1.0, weight=None)")
Tensor huber_loss(const Tensor& input, const Tensor& target, double delta = 1,
                  const LossOptions& options = {});

/// The cross-entropy of probabilities in [0, 1]. Logarithms are limited to at least -100.
PLAIT_OP(functional, autocast(Float32),
         "binary_cross_entropy(input, target, weight=None, size_average=None, reduce=None, "
         "reduction='mean')")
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
PLAIT_OP(functional, autocast(Float32),
         "binary_cross_entropy_with_logits(input, target, weight=None, size_average=None, "
         "reduce=None, reduction='mean', pos_weight=None)")
Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                        const BinaryCrossEntropyWithLogitsOptions& options = {});

}  // namespace plait
