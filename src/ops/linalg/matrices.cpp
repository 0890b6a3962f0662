#include "ops/linalg/matrices.h"

#include <algorithm>
#include <limits>

#include "ops/autocast.h"
#include "ops/dtypes.h"
#include "plait/ops/matmul.h"

namespace plait::linalg {

Tensor checked_values(std::string_view op, const Tensor& input) {
  Tensor values = input;
  if (is_autocasting()) values = AutocastCall(AutocastRule::Float32OnCpu, {input})(input);
  const DType parts = real_dtype(values.dtype());
  PLAIT_CHECK_AS(NotImplementedError, parts == DType::Float32 || parts == DType::Float64,
                 "{}: expected float32, float64, complex64 or complex128, but got {}", op,
                 values.dtype());
  return values;
}

Tensor checked_matrices(std::string_view op, const Tensor& input) {
  PLAIT_CHECK(input.dim() >= 2, "{}: expected at least 2 dimensions, but got shape {}", op,
              input.shape());
  return checked_values(op, input);
}

Tensor checked_squares(std::string_view op, const Tensor& input) {
  Tensor matrices = checked_matrices(op, input);
  PLAIT_CHECK(input.size(-2) == input.size(-1), "{}: expected square matrices, but got shape {}",
              op, input.shape());
  return matrices;
}

Tensor checked_sides(std::string_view op, const Tensor& a, const Tensor& b, bool left) {
  const Tensor sides = checked_matrices(op, b);
  check_same_dtype(op, a, sides);
  const int64_t dim = left ? -2 : -1;
  PLAIT_CHECK(a.size(dim) == b.size(dim),
              "{}: expected A and B with equally many {} for the equation {}, but got shapes {} "
              "and {}",
              op, left ? "rows" : "columns", left ? "AX = B" : "XA = B", a.shape(), b.shape());
  return left ? sides : mt(sides);
}

void check_pivots(std::string_view op, const Tensor& packed, const Tensor& pivots) {
  Dims shape = batch_of(packed);
  shape.push_back(std::min(packed.size(-2), packed.size(-1)));
  PLAIT_CHECK(pivots.dtype() == DType::Int32 && pivots.shape() == shape,
              "{}: expected int32 pivots of shape {}, but got {} of shape {}", op, shape,
              pivots.dtype(), pivots.shape());
}

bool holds_vectors(const Tensor& a, const Tensor& b) {
  return b.dim() == 1 || b.shape() == batch_of(a, 1);
}

Dims batch_of(const Tensor& input, int64_t own_rank) {
  return {input.shape().begin(), input.shape().end() - own_rank};
}

Tensor over_batch(const Tensor& input, const Dims& batch, int64_t own_rank) {
  Dims shape = batch;
  shape.append(input.shape().end() - own_rank, input.shape().end());
  if (shape == input.shape()) return input;
  return shape.rank() < input.dim() ? reshape(input, shape) : expand(input, shape);
}

Tensor solve_for_all(std::string_view op, const Tensor& a, const Tensor& b,
                     FunctionRef<Tensor(const Dims&, const Tensor&)> solve) {
  const Dims batch = broadcast_shapes(op, batch_of(a), batch_of(b));
  const Tensor sides = over_batch(b, batch);
  if (batch_of(a).product() != 1 || batch.product() <= 1) return solve(batch, sides);
  // Rows of this lie as the columns that LAPACK wants.
  const Tensor rows = mt(sides);
  return mt(unflatten(mt(solve({}, mt(flatten(rows, 0, -2)))), 0, batch_of(rows, 1)));
}

double epsilon_of(DType dtype) {
  return real_dtype(dtype) == DType::Float64 ? std::numeric_limits<double>::epsilon()
                                             : std::numeric_limits<float>::epsilon();
}

Tensor plus(const Tensor& a, const Tensor& b) {
  if (!a.defined()) return b;
  return b.defined() ? a + b : a;
}

Tensor minus(const Tensor& a, const Tensor& b) {
  if (!b.defined()) return a;
  return a.defined() ? a - b : -b;
}

Tensor times(const Tensor& a, const Tensor& b) {
  const AutocastPause keeps_its_dtype;
  return a.defined() && b.defined() ? matmul(a, b) : Tensor();
}

Tensor on_diagonal(const Tensor& a) {
  return eye(a.size(-2), a.size(-1), {DType::Bool, a.device()});
}

Tensor upper_half(const Tensor& a) { return where(on_diagonal(a), a * 0.5, triu(a)); }

Tensor unit_lower(const Tensor& a) {
  const Tensor is_below = tril(ones({a.size(-2), a.size(-1)}, {DType::Bool, a.device()}), -1);
  return where(is_below, a, eye(a.size(-2), a.size(-1), a.options()));
}

}  // namespace plait::linalg
