#pragma once

#include <cstdint>
#include <optional>

#include "plait/schema.h"
#include "plait/tensor.h"

// Norms, and the distances that they give. Inputs are floating point. Where a norm is zero, so is
// its gradient.

namespace plait {

/// sum(|input|^p)^(1/p) for the order p, over some dimensions or else over all. An order of 0
/// counts the non-zero values, and the infinities give the largest and smallest magnitude. `dtype`
/// may be wider than the input's.
PLAIT_OP(linalg, out, autocast(Float32OnAccelerators),
         "vector_norm(x, ord=2, dim=None, keepdim=False, *, dtype=None)")
Tensor vector_norm(const Tensor& input, double p = 2, const Dims& dims = {}, bool keepdim = false,
                   std::optional<DType> dtype = {});

/// The norms of the matrices in two dimensions, by default the Frobenius norm. Orders 1 and -1 give
/// the extreme sums of magnitudes in a column, and the infinities those in a row.
PLAIT_OP(linalg, out, autocast(Float32OnAccelerators), via(norm_of_matrices),
         "matrix_norm(input, ord='fro', dim=(-2, -1), keepdim=False, *, dtype=None)")
Tensor matrix_norm(const Tensor& input, std::optional<double> order = {},
                   const Dims& dims = {-2, -1}, bool keepdim = false,
                   std::optional<DType> dtype = {});

/// The `p`-norm of `input - other`.
PLAIT_OP(function, method, autocast(Float32OnAccelerators), "dist(input, other, p=2)")
Tensor dist(const Tensor& input, const Tensor& other, double p = 2);

/// Whether Euclidean distances come from a matrix product, which is faster but loses digits for
/// points that are close. Automatic means so for over 25 points.
enum class DistanceByProduct : uint8_t { Automatic, Always, Never };
PLAIT_CHOICES(DistanceByProduct, ValueError, Automatic = "use_mm_for_euclid_dist_if_necessary",
              Always = "use_mm_for_euclid_dist", Never = "donot_use_mm_for_euclid_dist")

/// The (..., m, n) distances between the rows of (..., m, k) and those of (..., n, k).
PLAIT_OP(function, autocast(Float32),
         "cdist(x1, x2, p=2.0, compute_mode='use_mm_for_euclid_dist_if_necessary')")
Tensor cdist(const Tensor& x1, const Tensor& x2, double p = 2,
             DistanceByProduct by_product = DistanceByProduct::Automatic);

/// The n (n - 1) / 2 distances between the rows of an (n, k) matrix in the `p`-norm, in the order
/// (0, 1), (0, 2), ..., (1, 2), and so on.
PLAIT_OP(function, functional, autocast(Float32OnAccelerators), kernel(p))
Tensor pdist(const Tensor& input, double p = 2);

/// The `p`-norm of `x1 - x2 + eps` over the last dimension.
PLAIT_OP(function, functional, autocast(Float32OnAccelerators))
Tensor pairwise_distance(const Tensor& x1, const Tensor& x2, double p = 2, double eps = 1e-6,
                         bool keepdim = false);

/// Divides by the `p`-norm over some dimensions, or by `eps` where that is larger.
PLAIT_OP(functional, out, autocast(Float32OnAccelerators),
         "normalize(input, p=2.0, dim?=1, eps=1e-12, out=None)")
Tensor normalize(const Tensor& input, double p = 2, const Dims& dims = 1, double eps = 1e-12);

/// The cosine of the angle between vectors along `dim`. Each length counts as at least `eps`.
PLAIT_OP(function, functional, autocast(Float32OnAccelerators))
Tensor cosine_similarity(const Tensor& x1, const Tensor& x2, int64_t dim = 1, double eps = 1e-8);

/// Scales down each slice along `dim` whose `p`-norm exceeds `maxnorm`.
PLAIT_OP(function, method, in_place, out)
Tensor renorm(const Tensor& input, double p, int64_t dim, double maxnorm);

}  // namespace plait
