#pragma once

#include <cstdint>

#include "plait/tensor.h"

// Diagonal 0 is the main one, and positive diagonals lie above it.

namespace plait {

/// A view without `dim1` and `dim2`, with their diagonal as its last dimension.
Tensor diagonal(const Tensor& input, int64_t offset = 0, int64_t dim1 = 0, int64_t dim2 = 1);
/// Square matrices over `dim1` and `dim2`, with the last dimension of `input` on a diagonal.
Tensor diag_embed(const Tensor& input, int64_t offset = 0, int64_t dim1 = -2, int64_t dim2 = -1);
/// `diag_embed` of a vector, or a copy of the `diagonal` of a matrix.
Tensor diag(const Tensor& input, int64_t diagonal = 0);
/// `diag_embed` of the flattened input.
Tensor diagflat(const Tensor& input, int64_t offset = 0);
/// The sum of a matrix's main diagonal.
Tensor trace(const Tensor& input);
/// With `wrap`, the diagonal of a tall matrix starts again after a gap of one row.
const Tensor& fill_diagonal_(const Tensor& input, Scalar value, bool wrap = false);

/// Each matrix with zeros above `diagonal`.
Tensor tril(const Tensor& input, int64_t diagonal = 0);
const Tensor& tril_(const Tensor& input, int64_t diagonal = 0);
/// Each matrix with zeros below `diagonal`.
Tensor triu(const Tensor& input, int64_t diagonal = 0);
const Tensor& triu_(const Tensor& input, int64_t diagonal = 0);

/// The rows and the columns that `tril` keeps, as (2, n); int64 unless `options` has a dtype.
Tensor tril_indices(int64_t rows, int64_t columns, int64_t offset = 0,
                    const TensorOptions& options = {});
Tensor triu_indices(int64_t rows, int64_t columns, int64_t offset = 0,
                    const TensorOptions& options = {});

}  // namespace plait
