#pragma once

#include <cstdint>

#include "plait/schema.h"
#include "plait/tensor.h"

// Diagonal 0 is the main one, and positive diagonals lie above it.

namespace plait {

/// A view without `dim1` and `dim2`, with their diagonal as its last dimension.
PLAIT_OP(function, method)
Tensor diagonal(const Tensor& input, int64_t offset = 0, int64_t dim1 = 0, int64_t dim2 = 1);

/// Square matrices over `dim1` and `dim2`, with the last dimension of `input` on a diagonal.
PLAIT_OP(function, method)
Tensor diag_embed(const Tensor& input, int64_t offset = 0, int64_t dim1 = -2, int64_t dim2 = -1);

/// `diag_embed` of a vector, or a copy of the `diagonal` of a matrix.
PLAIT_OP(function, method, out)
Tensor diag(const Tensor& input, int64_t diagonal = 0);

/// `diag_embed` of the flattened input.
PLAIT_OP(function, method)
Tensor diagflat(const Tensor& input, int64_t offset = 0);

/// The sum of a matrix's main diagonal.
PLAIT_OP(function, method, autocast(Float32OnCpu))
Tensor trace(const Tensor& input);

/// Fills the main diagonal. With `wrap`, that of a tall matrix starts again after a gap of one row.
PLAIT_OP(method, "fill_diagonal_(input, fill_value, wrap=False)")
const Tensor& fill_diagonal_(const Tensor& input, Scalar value, bool wrap = false);

/// Each matrix with zeros above `diagonal`.
PLAIT_OP(function, method, in_place, out)
Tensor tril(const Tensor& input, int64_t diagonal = 0);
const Tensor& tril_(const Tensor& input, int64_t diagonal = 0);

/// Each matrix with zeros below `diagonal`.
PLAIT_OP(function, method, in_place, out)
Tensor triu(const Tensor& input, int64_t diagonal = 0);
const Tensor& triu_(const Tensor& input, int64_t diagonal = 0);

/// The rows and the columns that `tril` keeps, as (2, n); int64 unless a dtype is given.
PLAIT_OP(function, "tril_indices(row, col, offset=0, **options)")
Tensor tril_indices(int64_t rows, int64_t columns, int64_t offset = 0,
                    const TensorOptions& options = {});

/// The rows and the columns that `triu` keeps, as (2, n); int64 unless a dtype is given.
PLAIT_OP(function, "triu_indices(row, col, offset=0, **options)")
Tensor triu_indices(int64_t rows, int64_t columns, int64_t offset = 0,
                    const TensorOptions& options = {});

}  // namespace plait
