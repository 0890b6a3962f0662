#pragma once

#include <cstdint>
#include <optional>

#include "plait/ops/reduction.h"
#include "plait/schema.h"
#include "plait/tensor.h"

// NaN counts as larger than every number, and equal values keep their order. Each result's gradient
// goes to the element that its index names.

namespace plait {

/// The values in order, and their positions. It is always stable, and NaN is largest.
PLAIT_OP(function, method, out,
         "sort(input, dim=-1, descending=False, *, stable: bool | None=None)")
ValuesAndIndices sort(const Tensor& input, int64_t dim = -1, bool descending = false);

/// The positions that `sort` gives.
PLAIT_OP(function, method, out, "argsort(input, dim=-1, descending=False, *, stable: bool=False)")
Tensor argsort(const Tensor& input, int64_t dim = -1, bool descending = false);

/// The values in order along the first dimension.
PLAIT_OP(function, method, out)
inline Tensor msort(const Tensor& input) { return sort(input, 0).values; }

/// The first `k` results of `sort`, which is descending if `largest`.
PLAIT_OP(function, method, out, "topk(input, k, dim=-1, largest=True, sorted: bool=True)")
ValuesAndIndices topk(const Tensor& input, int64_t k, int64_t dim = -1, bool largest = true);

/// The `k`-th smallest value, counting from 1, and its position.
PLAIT_OP(function, method, out)
ValuesAndIndices kthvalue(const Tensor& input, int64_t k, int64_t dim = -1, bool keepdim = false);

/// The lower of the middle values, or NaN if any value is NaN.
PLAIT_OP(function, method, out)
ValuesAndIndices median(const Tensor& input, int64_t dim, bool keepdim = false);

/// The same over all elements. Equal values share the gradient.
PLAIT_OP(function, method)
Tensor median(const Tensor& input);

/// Like `median`, but leaves NaN out.
PLAIT_OP(function, method, out)
ValuesAndIndices nanmedian(const Tensor& input, int64_t dim, bool keepdim = false);
PLAIT_OP(function, method)
Tensor nanmedian(const Tensor& input);

/// The smallest of the most frequent values, and its last position.
PLAIT_OP(function, method, out)
ValuesAndIndices mode(const Tensor& input, int64_t dim = -1, bool keepdim = false);

/// What a quantile that lies between two values becomes.
enum class QuantileInterpolation : uint8_t { Linear, Lower, Higher, Midpoint, Nearest };
PLAIT_CHOICES(QuantileInterpolation, Error)

struct QuantileOptions {
  /// Left out, the input is flattened.
  std::optional<int64_t> dim{};
  bool keepdim = false;
  QuantileInterpolation interpolation = QuantileInterpolation::Linear;
};

/// The value with the share `q` of all below it. A vector `q` gives the result's first dimension.
PLAIT_OP(function, method, out, autocast(Float32OnCpu),
         "quantile(input, q, dim=None, keepdim=False, *, interpolation='linear')")
Tensor quantile(const Tensor& input, const Operand& q, const QuantileOptions& options = {});

/// Like `quantile`, but leaves NaN out.
PLAIT_OP(function, method, out, autocast(Float32OnCpu),
         "nanquantile(input, q, dim=None, keepdim=False, *, interpolation='linear')")
Tensor nanquantile(const Tensor& input, const Operand& q, const QuantileOptions& options = {});

}  // namespace plait
