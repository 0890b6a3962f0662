#pragma once

#include <cstdint>
#include <optional>

#include "plait/tensor.h"

// Norms, and the distances that they give. Inputs are floating point. Where a norm is zero, so is
// its gradient.

namespace plait {

/// sum(|input|^p)^(1/p) over `dims`, or over everything if that is empty. An order of 0 counts the
/// non-zero values, and the infinities give the largest and smallest magnitude. `dtype` may be
/// wider than the input's.
Tensor vector_norm(const Tensor& input, double p = 2, const Dims& dims = {}, bool keepdim = false,
                   std::optional<DType> dtype = {});

/// The norms of the matrices in two dimensions. Without `order` it is the Frobenius norm. Orders 1
/// and -1 give the extreme sums of magnitudes in a column, and the infinities those in a row.
Tensor matrix_norm(const Tensor& input, std::optional<double> order = {},
                   const Dims& dims = {-2, -1}, bool keepdim = false,
                   std::optional<DType> dtype = {});

/// The `p`-norm of `input - other`.
Tensor dist(const Tensor& input, const Tensor& other, double p = 2);

/// Whether Euclidean distances come from a matrix product, which is faster but loses digits for
/// points that are close. Automatic means so for over 25 points.
enum class DistanceByProduct : uint8_t { Automatic, Always, Never };

/// The (..., m, n) distances between the rows of (..., m, k) and those of (..., n, k).
Tensor cdist(const Tensor& x1, const Tensor& x2, double p = 2,
             DistanceByProduct by_product = DistanceByProduct::Automatic);

/// The `p`-norm of `x1 - x2 + eps` over the last dimension.
Tensor pairwise_distance(const Tensor& x1, const Tensor& x2, double p = 2, double eps = 1e-6,
                         bool keepdim = false);

/// Divides by the `p`-norm over `dims`, or by `eps` where that is larger.
Tensor normalize(const Tensor& input, double p = 2, const Dims& dims = 1, double eps = 1e-12);

/// The cosine of the angle between vectors along `dim`. Each length counts as at least `eps`.
Tensor cosine_similarity(const Tensor& x1, const Tensor& x2, int64_t dim = 1, double eps = 1e-8);

/// Scales down each slice along `dim` whose `p`-norm exceeds `maxnorm`.
Tensor renorm(const Tensor& input, double p, int64_t dim, double maxnorm);

}  // namespace plait
