#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "plait/tensor.h"

// Statistics beyond those of plait/ops/reduction.h. Empty `dims` reduce over all dimensions.

namespace plait {

/// `sum` and `mean` of the values that are not NaN.
Tensor nansum(const Tensor& input, const Dims& dims = {}, bool keepdim = false,
              std::optional<DType> dtype = {});
Tensor nanmean(const Tensor& input, const Dims& dims = {}, bool keepdim = false,
               std::optional<DType> dtype = {});

struct MinAndMax {
  Tensor min;
  Tensor max;
};

/// `amin` and `amax`.
MinAndMax aminmax(const Tensor& input, std::optional<int64_t> dim = {}, bool keepdim = false);

/// `var` or `stddev`, and then the mean.
std::pair<Tensor, Tensor> var_mean(const Tensor& input, const Dims& dims = {},
                                   double correction = 1, bool keepdim = false);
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
Tensor cov(const Tensor& input, const CovarianceOptions& options = {});
/// Pearson's correlations of the same.
Tensor corrcoef(const Tensor& input);

}  // namespace plait
