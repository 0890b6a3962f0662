#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "plait/schema.h"
#include "plait/tensor.h"

// Statistics beyond those of plait/ops/reduction.h. Empty `dims` reduce over all dimensions.

namespace plait {

/// The sum of the values that are not NaN.
PLAIT_OP(function, method, out, "nansum(input, dim=None, keepdim=False, *, dtype=None)")
Tensor nansum(const Tensor& input, const Dims& dims = {}, bool keepdim = false,
              std::optional<DType> dtype = {});

/// The mean of the values that are not NaN.
PLAIT_OP(function, method, out, "nanmean(input, dim=None, keepdim=False, *, dtype=None)")
Tensor nanmean(const Tensor& input, const Dims& dims = {}, bool keepdim = false,
               std::optional<DType> dtype = {});

struct MinAndMax {
  Tensor min;
  Tensor max;
};

/// `amin` and `amax`.
PLAIT_OP(function, method, out, "aminmax(input, *, dim=None, keepdim=False)")
MinAndMax aminmax(const Tensor& input, std::optional<int64_t> dim = {}, bool keepdim = false);

/// The variance and the mean.
PLAIT_OP(function, "var_mean(input, dim=None, unbiased=None, keepdim=False, *, correction=None)")
PLAIT_OP(function, "var_mean(input, unbiased: bool)", correction = unbiased)
std::pair<Tensor, Tensor> var_mean(const Tensor& input, const Dims& dims = {},
                                   double correction = 1, bool keepdim = false);

/// The standard deviation and the mean.
PLAIT_OP(function, "std_mean(input, dim=None, unbiased=None, keepdim=False, *, correction=None)")
PLAIT_OP(function, "std_mean(input, unbiased: bool)", correction = unbiased)
std::pair<Tensor, Tensor> std_mean(const Tensor& input, const Dims& dims = {},
                                   double correction = 1, bool keepdim = false);

struct CovarianceOptions {
  int64_t correction = 1;
  /// How often each observation was made, as integers.
  Tensor fweights{};
  /// How much each observation matters, in floating point.
  Tensor aweights{};
};

/// The covariances of the rows of a matrix, whose columns are observations. One row gives a number.
PLAIT_OP(function, method, "cov(input, *, correction=1, fweights=None, aweights=None)")
Tensor cov(const Tensor& input, const CovarianceOptions& options = {});

/// Pearson's correlations of the rows of a matrix.
PLAIT_OP(function, method)
Tensor corrcoef(const Tensor& input);

}  // namespace plait
