#pragma once

#include <cstdint>
#include <optional>

#include "plait/schema.h"
#include "plait/tensor.h"

namespace plait {

struct EmbeddingOptions {
  /// A row that gets no gradient. A negative one counts from the end.
  std::optional<int64_t> padding_idx{};
  /// Rows that are looked up are first scaled down to this norm, in `weight` itself.
  std::optional<double> max_norm{};
  double norm_type = 2;
  /// Divides each row's gradient by the number of times it was looked up.
  bool scale_grad_by_freq = false;
  /// The gradient is dense all the same, but knows its rows. Computing it, and a step of
  /// SparseAdam, SGD or Adagrad, then visits only those.
  bool sparse = false;
};

/// The row of the matrix `weight` for each index in `input`, along a new last dimension.
PLAIT_OP(functional,
         "embedding(input, weight, padding_idx=None, max_norm=None, norm_type=2.0, "
         "scale_grad_by_freq=False, sparse=False)")
Tensor embedding(const Tensor& input, const Tensor& weight, const EmbeddingOptions& options = {});

enum class BagMode : uint8_t { Sum, Mean, Max };

struct EmbeddingBagOptions {
  /// Indices equal to its `padding_idx` are left out of their bags.
  EmbeddingOptions lookup{};
  BagMode mode = BagMode::Mean;
  /// Whether `offsets` ends with the end of the last bag.
  bool include_last_offset = false;
};

/// One row for each bag of indices: zeros if it is empty, and otherwise its rows of `weight`,
/// reduced. The bags are the rows of a matrix `input`, or start at `offsets` in a vector.
PLAIT_OP(functional,
         "embedding_bag(input, weight, offsets=None, max_norm=None, norm_type=2.0, "
         "scale_grad_by_freq=False, mode='mean', sparse=False, per_sample_weights=None, "
         "include_last_offset=False, padding_idx=None)")
Tensor embedding_bag(const Tensor& input, const Tensor& weight, const Tensor& offsets = {},
                     const Tensor& per_sample_weights = {},
                     const EmbeddingBagOptions& options = {});

}  // namespace plait
