#include <limits>

#include "core/dispatch.h"
#include "ops/indexing/selection.h"
#include "ops/transform_rules.h"
#include "plait/ops/creation.h"
#include "plait/ops/pointwise.h"

namespace plait {
namespace {

/// A scatter that multiplies, or keeps the largest or the smallest value.
class ScatterReduce final : public StructuredOp<ScatterReduce, ScatterAttributes> {
 public:
  using StructuredOp::StructuredOp;

  std::string_view name() const override { return attributes.map.rules.op; }
  ResultSpecs infer(TensorSpan inputs) const override {
    return {ResultSpec::contiguous(inputs[0].shape(), inputs[0].dtype(), Packing::LikeInputs)};
  }

  Gradient gradient() const override { return Gradient::Defined; }
  void save(SaveRequest& request) const override {
    for (size_t input = 0; input < 3; ++input) request.save_input(input);
    if (attributes.combine != Combine::Multiply) request.save_output(0);
  }
  TensorList backward(const BackwardContext& context) const override {
    const Selection selection{attributes.map, {context.input(2)}};
    return attributes.combine == Combine::Multiply ? product_gradients(context, selection)
                                                   : extreme_gradients(context, selection);
  }

  TensorList vmap(const Batch& batch) const override {
    const auto [map, indices] = Selection::of_batch(attributes.map, batch, 2, true);
    return plait::apply(ScatterReduce({map, attributes.combine}),
                        {batch.expanded(0), batch.expanded(1), indices[0]});
  }

  std::optional<IndexChecks> index_checks(TensorSpan inputs) const override {
    return checks_of(attributes.map, inputs);
  }

 private:
  /// Ties share the gradient.
  static TensorList extreme_gradients(const BackwardContext& context, const Selection& selection) {
    const Tensor result = context.output().detach();
    const Tensor table_wins = (context.input(0) == result).to(result.dtype());
    const Tensor value_wins = (context.input(1) == selection.gather(result)).to(result.dtype());
    const Tensor share = context.grad() / selection.scatter(table_wins, value_wins, Combine::Add);
    return {table_wins * share, value_wins * selection.gather(share)};
  }

  /// Each factor gets the product of the others. Zeros cannot be divided out, so they are counted
  /// apart. Their sum stands in for a single other zero, which keeps second derivatives right.
  TensorList product_gradients(const BackwardContext& context, const Selection& selection) const {
    const Tensor table = context.input(0);
    const Tensor values = context.input(1);
    const auto nonzero = [](const Tensor& x) { return where(x == 0, 1, x); };
    const auto zero = [](const Tensor& x) { return where(x == 0, x, 0); };
    const auto count = [](const Tensor& x) { return (x == 0).to(DType::Int64); };
    const Tensor scaled =
        context.grad() * apply_one(*this, {nonzero(table), nonzero(values), selection.indices[0]});
    const Tensor counts = selection.scatter(count(table), count(values), Combine::Add);
    const Tensor sums = selection.scatter(zero(table), zero(values), Combine::Add);
    const auto of = [&](const Tensor& x, const Tensor& product, const Tensor& n,
                        const Tensor& sum) {
      const Tensor others = n - count(x);
      return product / nonzero(x) * where(others == 0, 1, where(others == 1, sum - zero(x), 0));
    };
    return {of(table, scaled, counts, sums),
            of(values, selection.gather(scaled), selection.gather(counts), selection.gather(sums))};
  }
};

/// The value that a reduction leaves every other unchanged by.
Scalar identity(ScatterReduction reduction, DType dtype) {
  if (reduction == ScatterReduction::Prod) return 1;
  if (reduction == ScatterReduction::Sum || reduction == ScatterReduction::Mean) return 0;
  return dispatch_compute(dtype, [&]<typename T>() -> Scalar {
    using Limits = std::numeric_limits<T>;
    if (reduction == ScatterReduction::Amin) {
      return Limits::has_infinity ? Limits::infinity() : Limits::max();
    }
    return Limits::has_infinity ? -Limits::infinity() : Limits::min();
  });
}

}  // namespace

Tensor Selection::reduce(const Tensor& table, const Tensor& values, ScatterReduction reduction,
                         bool include_self) const {
  const std::string_view op = map.rules.op;
  const DType dtype = table.dtype();
  PLAIT_CHECK(values.dtype() == dtype, "{}: expected values of the input's dtype {}, but got {}",
              op, dtype, values.dtype());
  PLAIT_CHECK_AS(NotImplementedError, dtype != DType::Bool || reduction != ScatterReduction::Mean,
                 "{}: expected numbers for a mean, but got bool", op);
  PLAIT_CHECK_AS(NotImplementedError, dtype != DType::UInt64 || reduction != ScatterReduction::Mean,
                 "{}: a mean of uint64 could overflow as it is summed; cast it to float64", op);
  const DType wide = compute_dtype(dtype);
  const Tensor source = values.to(wide);
  Tensor start = table.to(wide);
  if (!include_self) {
    start =
        scatter(start, full({}, identity(reduction, wide), start.options()), Combine::Overwrite);
  }
  // The plain scatter also makes the checks for an empty table, on which no kernel runs.
  if (reduction == ScatterReduction::Sum || table.numel() == 0) {
    return scatter(start, source, Combine::Add).to(dtype);
  }
  if (reduction == ScatterReduction::Mean) {
    const Tensor one = ones({}, {DType::Int64, table.device()});
    const Tensor counts = scatter_into_zeros(table.shape(), one, Combine::Add);
    return div(scatter(start, source, Combine::Add),
               include_self ? counts + 1 : clamp_min(counts, 1),
               is_differentiable(dtype) ? Rounding::None : Rounding::Floor)
        .to(dtype);
  }
  PLAIT_CHECK(is_index_dtype(indices[0].dtype()),
              "{}: expected an int32 or int64 index, but got {}", op, indices[0].dtype());
  const Combine combine = reduction == ScatterReduction::Prod   ? Combine::Multiply
                          : reduction == ScatterReduction::Amax ? Combine::Max
                                                                : Combine::Min;
  return apply_one(ScatterReduce({map, combine}), {start, source, indices[0]}).to(dtype);
}

}  // namespace plait
