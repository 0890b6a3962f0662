#pragma once

#include <cstdint>

#include "plait/ops/loss.h"
#include "plait/schema.h"
#include "plait/tensor.h"

// Losses that ask for a margin between scores or distances. Targets are 1 or -1 unless a comment
// says otherwise.

namespace plait {

/// `input` where the target is 1, and max(0, margin - input) where it is -1.
PLAIT_OP(functional, autocast(Float32),
         "hinge_embedding_loss(input, target, margin=1.0, size_average=None, reduce=None, "
         "reduction='mean')")
Tensor hinge_embedding_loss(const Tensor& input, const Tensor& target, double margin = 1,
                            Reduction reduction = Reduction::Mean);

/// max(0, margin - target * (input1 - input2)).
PLAIT_OP(functional, autocast(Float32),
         "margin_ranking_loss(input1, input2, target, margin=0.0, size_average=None, reduce=None, "
         "reduction='mean')")
Tensor margin_ranking_loss(const Tensor& input1, const Tensor& input2, const Tensor& target,
                           double margin = 0, Reduction reduction = Reduction::Mean);

/// log(1 + exp(-target * input)).
PLAIT_OP(functional, autocast(Float32),
         "soft_margin_loss(input, target, size_average=None, reduce=None, reduction='mean')")
Tensor soft_margin_loss(const Tensor& input, const Tensor& target,
                        Reduction reduction = Reduction::Mean);

/// `binary_cross_entropy_with_logits` for targets of 0 or 1, averaged over the last dimension.
PLAIT_OP(functional,
         "multilabel_soft_margin_loss(input, target, weight=None, size_average=None, reduce=None, "
         "reduction='mean')")
Tensor multilabel_soft_margin_loss(const Tensor& input, const Tensor& target,
                                   const LossOptions& options = {});

struct MultiMarginOptions {
  /// 1 or 2.
  int64_t p = 1;
  double margin = 1;
  /// One factor for each target class.
  Tensor weight{};
  Reduction reduction = Reduction::Mean;
};

/// max(0, margin - input[target] + input[i])^p, summed over the other classes i and divided by the
/// count of all. `input` is (C) or (N, C), and `target` holds class numbers.
PLAIT_OP(functional, autocast(Float32),
         "multi_margin_loss(input, target, p=1, margin=1.0, weight=None, size_average=None, "
         "reduce=None, reduction='mean')")
Tensor multi_margin_loss(const Tensor& input, const Tensor& target,
                         const MultiMarginOptions& options = {});

/// For the cosine of each pair of rows: 1 - cosine where the target is 1, and
/// max(0, cosine - margin) where it is -1.
PLAIT_OP(functional, autocast(Float32),
         "cosine_embedding_loss(input1, input2, target, margin=0.0, size_average=None, "
         "reduce=None, reduction='mean')")
Tensor cosine_embedding_loss(const Tensor& input1, const Tensor& input2, const Tensor& target,
                             double margin = 0, Reduction reduction = Reduction::Mean);

struct TripletMarginOptions {
  double margin = 1;
  /// As in `pairwise_distance`.
  double p = 2;
  double eps = 1e-6;
  /// Measures the negative from the positive where that is nearer than the anchor.
  bool swap = false;
  Reduction reduction = Reduction::Mean;
};

/// max(0, margin + distance(anchor, positive) - distance(anchor, negative)).
PLAIT_OP(functional, autocast(Float32),
         "triplet_margin_loss(anchor, positive, negative, margin=1.0, p=2.0, eps=1e-6, swap=False, "
         "size_average=None, reduce=None, reduction='mean')")
Tensor triplet_margin_loss(const Tensor& anchor, const Tensor& positive, const Tensor& negative,
                           const TripletMarginOptions& options = {});

}  // namespace plait
