#pragma once

#include "plait/tensor.h"

namespace plait {

/// Which pairs of a query and a key are hidden, and attention's products over the other pairs.
///
/// A weight of zero does not stop NaN in a matrix product. So these multiply only finite numbers,
/// and put NaN back where a pair that is not hidden meets any other. They can be traced.
class AttentionMask {
 public:
  /// `mask` is that of `scaled_dot_product_attention`, and may be undefined. The scores have the
  /// dtype of `query`.
  AttentionMask(const Tensor& mask, bool is_causal, const Tensor& query, const Tensor& key);

  /// `query @ key.mT` plus the mask, and minus infinity where hidden.
  Tensor scores(const Tensor& query, const Tensor& key) const;
  /// `by_query @ by_key.mT`, and zero where hidden.
  Tensor products(const Tensor& by_query, const Tensor& by_key) const;
  /// (..., L, S) values, and zero where hidden.
  Tensor visible(const Tensor& pairs) const;

  /// `pairs @ by_key` and `pairs.mT @ by_query`, for `pairs` that are zero where hidden.
  Tensor sum_over_keys(const Tensor& pairs, const Tensor& by_key) const;
  Tensor sum_over_queries(const Tensor& pairs, const Tensor& by_query) const;

 private:
  /// What is added to the scores, with minus infinity where hidden. Undefined without any mask.
  Tensor term_;
  bool is_only_causal_;
};

}  // namespace plait
