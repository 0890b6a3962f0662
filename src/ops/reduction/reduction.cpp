#include "plait/ops/reduction.h"

#include <array>

#include "core/dispatch.h"
#include "ops/dtypes.h"
#include "ops/lowering/lowering.h"
#include "ops/pointwise/program_op.h"
#include "ops/reduction/reduced_dims.h"
#include "ops/shape/view_op.h"
#include "ops/transform_rules.h"
#include "plait/ops/complex.h"
#include "plait/ops/creation.h"
#include "plait/ops/join.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

/// The input's gradient, from the kept-dimension result's.
using ReductionGradient = Tensor (*)(const BackwardContext& context, DimSet dims);

/// A row of the table of reductions. Each reduces the values of its prologue.
struct Reduction {
  std::string_view name;
  Reducer reducer;
  Program prologue;
  /// Null if there is none. With `saves`, it can read the input and the result.
  ReductionGradient gradient = nullptr;
  bool saves = false;
};

/// Keeps the reduced dimensions, with size 1.
class Reduce final : public Cloneable<Reduce, ProgramOp> {
 public:
  Reduce(const Reduction& row, const Tensor& input, DimSet dims, DType dtype, DType compute)
      : Cloneable(row.prologue, compute, std::array<Operand, 1>{input}),
        row_(row),
        dims_(dims),
        dtype_(dtype) {
    reducer_ = row.reducer;
  }

  std::string_view name() const override { return row_.name; }
  ResultSpecs infer(TensorSpan inputs) const override {
    return {ResultSpec::contiguous(reduced_shape(inputs[0].shape(), dims_), dtype_)};
  }

  TensorList lower(const OpCall& call) const override;

  Gradient gradient() const override {
    return row_.gradient != nullptr ? Gradient::Defined : Gradient::None;
  }
  void save(SaveRequest& request) const override {
    if (!row_.saves) return;
    request.save_input(0);
    request.save_output(0);
  }
  TensorList backward(const BackwardContext& context) const override {
    return {row_.gradient(context, dims_)};
  }

  TensorList jvp(const Tangents& tangents) const override {
    return reducer_ == Reducer::Sum ? tangents.linear(*this) : TensorList();
  }
  TensorList vmap(const Batch& batch) const override {
    Reduce all = *this;
    all.dims_ = Batch::shifted(dims_);
    return batch.through(all);
  }

 private:
  const Reduction& row_;
  DimSet dims_;
  DType dtype_;
};

Tensor sum_over(const Tensor& input, DimSet dims);
Tensor product_over(const Tensor& input, DimSet dims);

Tensor sum_gradient(const BackwardContext& context, DimSet /*dims*/) {
  return expand(context.grad(), context.input_shape(0));
}

/// The product of the other factors. Zeros are set aside, so that nothing is divided by them, in a
/// way that stays right for the second derivative.
Tensor product_gradient(const BackwardContext& context, DimSet dims) {
  const Tensor x = context.input(0);
  const Tensor is_zero = x == 0;
  const Tensor nonzero = where(is_zero, 1, x);
  const Tensor zeros = where(is_zero, x, 0);
  const Tensor other_zeros = sum_over(is_zero, dims) - is_zero;
  const Tensor zero_factor =
      where(other_zeros == 0, 1, where(other_zeros == 1, sum_over(zeros, dims) - zeros, 0));
  return context.grad() * conj(product_over(nonzero, dims) / nonzero) * conj(zero_factor);
}

Tensor extreme_gradient(const BackwardContext& context, DimSet dims) {
  const Tensor x = context.input(0);
  const Tensor wins = logical_or(x == context.output(), isnan(x));
  return where(wins, context.grad() / sum_over(wins, dims), 0);
}

struct Table {
  static Program of(const Expr& formula) { return to_program({&formula, 1}); }

  Expr x = Expr::input(0);

  Reduction sum{"sum", Reducer::Sum, of(x), sum_gradient};
  Reduction prod{"prod", Reducer::Product, of(x), product_gradient, true};
  Reduction amax{"amax", Reducer::Max, of(x), extreme_gradient, true};
  Reduction amin{"amin", Reducer::Min, of(x), extreme_gradient, true};
  Reduction all{"all", Reducer::Min, of(x != 0)};
  Reduction any{"any", Reducer::Max, of(x != 0)};
};

const Table& table() {
  // Never destroyed, since other threads may still run ops while the process exits.
  static const Table& rows = *new Table;
  return rows;
}

/// Whether a cast to `to` can wait until the values are read.
bool widens(DType from, DType to) {
  if (is_complex(from) != is_complex(to) || is_float8(from) || is_float8(to)) return from == to;
  if (from == to || is_wide_unsigned(to)) return from == to;
  if (!is_wide_unsigned(from)) return promote_types(from, to) == to;
  return is_floating_point(to) || (to == DType::Int64 && from != DType::UInt64);
}

Tensor reduce(const Reduction& row, const Tensor& input, DimSet dims, DType dtype) {
  const DType compute = compute_dtype(widens(input.dtype(), dtype) ? dtype : input.dtype());
  return apply_one(Reduce(row, input, dims, dtype, compute), {input});
}

/// Each round multiplies one half of a dimension by the other.
Tensor product_by_halves(Tensor values, DimSet dims) {
  if (values.numel() == 0) return ones(reduced_shape(values.shape(), dims), values.options());
  for (int64_t dim = 0; dim < values.dim(); ++dim) {
    while (dims.contains(dim) && values.size(dim) > 1) {
      const int64_t half = values.size(dim) / 2;
      const Tensor products = narrow(values, dim, 0, half) * narrow(values, dim, half, half);
      const Tensor rest = slice(values, dim, 2 * half);
      values = rest.size(dim) == 0 ? products : cat({products, rest}, dim);
    }
  }
  return values;
}

TensorList Reduce::lower(const OpCall& call) const {
  const Tensor& input = call.inputs[0];
  if (!input.is_complex()) return {};
  if (dtype_ == DType::Bool) return {reduce(row_, input != 0, dims_, dtype_)};
  if (reducer_ == Reducer::Product) return {product_by_halves(input.to(dtype_), dims_)};
  if (reducer_ != Reducer::Sum) return {};
  const Reduce real(row_, input, dims_, real_dtype(dtype_), real_dtype(compute_));
  const bool keeps_rows = input.dim() > 0 && !dims_.contains(input.dim() - 1);
  return keeps_rows ? lower_stored(call, real) : lower_by_parts(call, real, real);
}

Tensor sum_over(const Tensor& input, DimSet dims) {
  return reduce(table().sum, input, dims, accumulated_dtype(input));
}

Tensor product_over(const Tensor& input, DimSet dims) {
  return reduce(table().prod, input, dims, accumulated_dtype(input));
}

Tensor accumulate(const Reduction& row, const Tensor& input, const Dims& dims, bool keepdim,
                  std::optional<DType> dtype) {
  const DimSet set = reduced_dims(row.name, input, dims);
  const DType result = dtype.value_or(accumulated_dtype(input));
  const Tensor values = widens(input.dtype(), result) ? input : input.to(result);
  return drop_reduced(reduce(row, values, set, result), set, keepdim);
}

Tensor extreme(const Reduction& row, const Tensor& input, const Dims& dims, bool keepdim) {
  const DimSet set = reduced_dims(row.name, input, dims);
  check_not_empty(row.name, input, set, dims.empty());
  return drop_reduced(reduce(row, input, set, input.dtype()), set, keepdim);
}

Tensor truth(const Reduction& row, const Tensor& input, const Dims& dims, bool keepdim) {
  const DimSet set = reduced_dims(row.name, input, dims);
  // As in PyTorch, uint8 stays uint8.
  const DType dtype = input.dtype() == DType::UInt8 ? DType::UInt8 : DType::Bool;
  const Tensor result = reduced_count(input.shape(), set) > 0
                            ? reduce(row, input, set, dtype)
                            : full(reduced_shape(input.shape(), set), row.reducer == Reducer::Min,
                                   {.dtype = dtype, .device = input.device()});
  return drop_reduced(result, set, keepdim);
}

}  // namespace

Tensor sum_uncast(const Tensor& input, const Dims& dims, bool keepdim, std::optional<DType> dtype) {
  return accumulate(table().sum, input, dims, keepdim, dtype);
}

Tensor prod_uncast(const Tensor& input, const Dims& dims, bool keepdim,
                   std::optional<DType> dtype) {
  return accumulate(table().prod, input, dims, keepdim, dtype);
}

Tensor mean(const Tensor& input, const Dims& dims, bool keepdim, std::optional<DType> dtype) {
  PLAIT_CHECK_AS(NotImplementedError, is_differentiable(dtype.value_or(input.dtype())),
                 "mean: expected a floating-point dtype, but got {}",
                 dtype.value_or(input.dtype()));
  const DType result = dtype.value_or(input.dtype());
  const int64_t count = reduced_count(input.shape(), reduced_dims("mean", input, dims));
  // The sum stays in float32 for half types, where it could overflow.
  const Tensor values = widens(input.dtype(), result) ? input : input.to(result);
  return credited_to("mean",
                     (sum(values, dims, keepdim, compute_dtype(result)) / count).to(result));
}

Tensor amax(const Tensor& input, const Dims& dims, bool keepdim) {
  return extreme(table().amax, input, dims, keepdim);
}

Tensor amin(const Tensor& input, const Dims& dims, bool keepdim) {
  return extreme(table().amin, input, dims, keepdim);
}

Tensor all(const Tensor& input, const Dims& dims, bool keepdim) {
  return truth(table().all, input, dims, keepdim);
}

Tensor any(const Tensor& input, const Dims& dims, bool keepdim) {
  return truth(table().any, input, dims, keepdim);
}

Tensor sum_to_size(const Tensor& input, const Dims& shape) {
  PLAIT_CHECK(broadcasts_to(shape, input.shape()),
              "sum_to_size: expected a shape that broadcasts to {}, but got {}", input.shape(),
              shape);
  if (shape == input.shape()) return input;
  const int64_t added = input.dim() - shape.rank();
  DimSet dims;
  for (int64_t d = 0; d < input.dim(); ++d) {
    if (d < added || shape[d - added] != input.shape()[d]) dims.insert(d);
  }
  return unlinked_view(sum_over(input, dims), shape);
}

Tensor Tensor::sum(const Dims& dims, bool keepdim) const {
  return plait::sum(*this, dims, keepdim);
}
Tensor Tensor::mean(const Dims& dims, bool keepdim) const {
  return plait::mean(*this, dims, keepdim);
}
Tensor Tensor::amax(const Dims& dims, bool keepdim) const {
  return plait::amax(*this, dims, keepdim);
}
Tensor Tensor::amin(const Dims& dims, bool keepdim) const {
  return plait::amin(*this, dims, keepdim);
}

}  // namespace plait
