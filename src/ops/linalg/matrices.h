#pragma once

// The checks and the small steps that the functions of plait/ops/linalg.h share.

#include <string_view>

#include "core/function_ref.h"
#include "ops/linalg/derivative.h"
#include "ops/linalg/kernels.h"
#include "plait/ops/complex.h"
#include "plait/ops/creation.h"
#include "plait/ops/diagonal.h"
#include "plait/ops/linalg.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/reduction.h"
#include "plait/ops/views.h"

namespace plait::linalg {

/// Throws unless LAPACK has the dtype. Under the CPU's autocast, half types become float32.
Tensor checked_values(std::string_view op, const Tensor& input);
Tensor checked_matrices(std::string_view op, const Tensor& input);
Tensor checked_squares(std::string_view op, const Tensor& input);
/// The B of A X = B, or without `left` of X A = B. It is given transposed then.
Tensor checked_sides(std::string_view op, const Tensor& a, const Tensor& b, bool left = true);
void check_pivots(std::string_view op, const Tensor& packed, const Tensor& pivots);

/// Whether the B of A X = B is one vector, or one for each matrix.
bool holds_vectors(const Tensor& a, const Tensor& b);

Dims batch_of(const Tensor& input, int64_t own_rank = 2);
/// Broadcast to these batch dimensions.
Tensor over_batch(const Tensor& input, const Dims& batch, int64_t own_rank = 2);

/// Calls `solve(batch, sides)`, which broadcasts its matrices to `batch` and solves for `sides`.
/// Where `a` is only one matrix, all of `b` become its columns.
Tensor solve_for_all(std::string_view op, const Tensor& a, const Tensor& b,
                     FunctionRef<Tensor(const Dims&, const Tensor&)> solve);

double epsilon_of(DType dtype);

// In these, an undefined tensor stands for zeros.

Tensor plus(const Tensor& a, const Tensor& b);
Tensor minus(const Tensor& a, const Tensor& b);
/// A matrix product that autocast leaves alone.
Tensor times(const Tensor& a, const Tensor& b);

inline Tensor mt(const Tensor& a) { return transpose(a, -2, -1); }
inline Tensor mh(const Tensor& a) { return conj(mt(a)); }
inline Tensor hermitian_part(const Tensor& a) { return (a + mh(a)) * 0.5; }
inline Tensor diagonal_of(const Tensor& a) { return diagonal(a, 0, -2, -1); }
/// A vector as factors for the columns of a matrix, or for its rows.
inline Tensor per_column(const Tensor& vector) { return unsqueeze(vector, -2); }
inline Tensor per_row(const Tensor& vector) { return unsqueeze(vector, -1); }
inline Tensor per_matrix(const Tensor& number) { return per_row(per_row(number)); }

/// A mask with the rows and columns of `a`.
Tensor on_diagonal(const Tensor& a);
/// The upper triangle with its diagonal halved. That and its adjoint add up to a Hermitian `a`.
Tensor upper_half(const Tensor& a);
/// The lower triangle with ones on its diagonal.
Tensor unit_lower(const Tensor& a);

}  // namespace plait::linalg
