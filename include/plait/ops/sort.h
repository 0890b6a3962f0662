#pragma once

#include <cstdint>
#include <optional>

#include "plait/ops/reduction.h"
#include "plait/tensor.h"

// NaN counts as larger than every number, and equal values keep their order. Each result's gradient
// goes to the element that its index names.

namespace plait {

ValuesAndIndices sort(const Tensor& input, int64_t dim = -1, bool descending = false);
Tensor argsort(const Tensor& input, int64_t dim = -1, bool descending = false);

/// The first `k` results of `sort`, which is descending if `largest`.
ValuesAndIndices topk(const Tensor& input, int64_t k, int64_t dim = -1, bool largest = true);
/// The `k`-th smallest value, counting from 1.
ValuesAndIndices kthvalue(const Tensor& input, int64_t k, int64_t dim = -1, bool keepdim = false);

/// The lower of the middle values, or NaN if any value is NaN.
ValuesAndIndices median(const Tensor& input, int64_t dim, bool keepdim = false);
/// The same over all elements. Equal values share the gradient.
Tensor median(const Tensor& input);
/// Like `median`, but leaves NaN out.
ValuesAndIndices nanmedian(const Tensor& input, int64_t dim, bool keepdim = false);
Tensor nanmedian(const Tensor& input);

/// The smallest of the most frequent values, and its last position.
ValuesAndIndices mode(const Tensor& input, int64_t dim = -1, bool keepdim = false);

/// What a quantile that lies between two values becomes.
enum class QuantileInterpolation : uint8_t { Linear, Lower, Higher, Midpoint, Nearest };

struct QuantileOptions {
  /// Left out, the input is flattened.
  std::optional<int64_t> dim{};
  bool keepdim = false;
  QuantileInterpolation interpolation = QuantileInterpolation::Linear;
};

/// `q` lies in [0, 1]. If it is a vector, it gives the result's first dimension.
Tensor quantile(const Tensor& input, const Operand& q, const QuantileOptions& options = {});
/// Like `quantile`, but leaves NaN out.
Tensor nanquantile(const Tensor& input, const Operand& q, const QuantileOptions& options = {});

}  // namespace plait
