#pragma once

// Integrals and derivatives of sampled functions.

#include <cstdint>
#include <vector>

#include "plait/schema.h"
#include "plait/tensor.h"

namespace plait {

/// The integral along `dim` by the trapezoidal rule, from samples at the points `x`. These are a
/// vector, or broadcast against `y`.
PLAIT_OP(function, alias(trapz), "trapezoid(y, x, *, dim=-1)")
Tensor trapezoid(const Tensor& y, const Tensor& x, int64_t dim = -1);

/// The same from samples that lie `dx` apart.
PLAIT_OP(function, "trapezoid(y, *, dx=1, dim=-1)")
Tensor trapezoid(const Tensor& y, double dx = 1, int64_t dim = -1);

/// `trapezoid` from the first sample up to each later one.
PLAIT_OP(function, "cumulative_trapezoid(y, x, *, dim=-1)")
Tensor cumulative_trapezoid(const Tensor& y, const Tensor& x, int64_t dim = -1);

/// The same from samples that lie `dx` apart.
PLAIT_OP(function, "cumulative_trapezoid(y, *, dx=1, dim=-1)")
Tensor cumulative_trapezoid(const Tensor& y, double dx = 1, int64_t dim = -1);

/// The derivative along each of `dim`, or all dimensions, from samples that lie `spacing` apart.
/// It is accurate to second order inside, and to `edge_order` (1 or 2) at the ends.
PLAIT_OP(function, "gradient(input, *, spacing=None, dim=None, edge_order=1)")
std::vector<Tensor> gradient(const Tensor& input, double spacing = 1, const Dims& dim = {},
                             int64_t edge_order = 1);

/// The same with a vector of the samples' coordinates for each dimension.
PLAIT_OP(function, "gradient(input, *, spacing, dim=None, edge_order=1)")
std::vector<Tensor> gradient(const Tensor& input, const std::vector<Tensor>& spacing,
                             const Dims& dim = {}, int64_t edge_order = 1);

/// The same with a distance for each dimension.
PLAIT_OP(function, "gradient(input, *, spacing, dim=None, edge_order=1)")
std::vector<Tensor> gradient(const Tensor& input, const std::vector<double>& spacing,
                             const Dims& dim = {}, int64_t edge_order = 1);

}  // namespace plait
