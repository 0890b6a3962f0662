#include "plait/ops/scan.h"

#include "core/dispatch.h"
#include "core/op.h"
#include "core/tracer.h"
#include "ops/attributes/scan.h"
#include "ops/creation/copy.h"
#include "ops/dtypes.h"
#include "ops/kernel_rule.h"
#include "ops/lowering/lowering.h"
#include "ops/shape/view_op.h"
#include "ops/transform_rules.h"
#include "plait/ops/creation.h"
#include "plait/ops/indexing.h"
#include "plait/ops/join.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

using Combine = ScanAttributes::Combine;

Tensor without_first(const Tensor& x, int64_t dim) { return slice(x, dim, 1); }
Tensor without_last(const Tensor& x, int64_t dim) { return slice(x, dim, 0, -1); }

/// The gradients of running products are linear recurrences, as is that of a recurrence. Nothing is
/// divided, so zeros need no special case.
class Recurrence final : public StructuredOp<Recurrence, RecurrenceAttributes> {
 public:
  using StructuredOp::StructuredOp;

  ResultSpecs infer(TensorSpan inputs) const override {
    return {ResultSpec::contiguous(inputs[0].shape(), inputs[0].dtype())};
  }
  Gradient gradient() const override { return Gradient::Defined; }
  void save(SaveRequest& request) const override {
    request.save_input(1);
    request.save_output(0);
  }
  TensorList backward(const BackwardContext& context) const override {
    const auto [dim, reversed] = attributes;
    const Tensor grad = apply_one(Recurrence({dim, !reversed}), {context.grad(), context.input(1)});
    if (!context.needs(1)) return {grad};
    const Tensor y = context.output();
    return {grad, without_last(reversed ? grad : y, dim) * without_first(reversed ? y : grad, dim)};
  }

  TensorList vmap(const Batch& batch) const override {
    Recurrence all = *this;
    ++all.attributes.dim;
    return batch.through(all);
  }
};

class Scan final : public StructuredOp<Scan, ScanAttributes> {
 public:
  /// Only the CPU's kernel promises to work in place, and a graph may run on any device.
  explicit Scan(const ScanAttributes& values, bool in_place = false)
      : StructuredOp(values), in_place_(in_place) {}

  std::string_view name() const override {
    if (attributes.combine == Combine::Sum) return "cumsum";
    return attributes.combine == Combine::Product ? "cumprod" : "logcumsumexp";
  }
  ResultSpecs infer(TensorSpan inputs) const override {
    return {ResultSpec::contiguous(inputs[0].shape(), inputs[0].dtype())};
  }
  bool can_overwrite(size_t /*input*/) const override { return in_place_; }

  TensorList lower(const OpCall& call) const override {
    return attributes.combine == Combine::Sum ? lower_by_parts(call, *this, *this) : TensorList();
  }

  /// Each round doubles how far back every element has looked.
  TensorList decompose(TensorSpan inputs) const override {
    const int64_t dim = attributes.dim;
    const Tensor wide = inputs[0].to(compute_dtype(inputs[0].dtype()));
    Tensor x = attributes.reversed ? flip(wide, dim) : wide.clone();
    for (int64_t reach = 1; reach < x.size(dim); reach *= 2) {
      x = cat({slice(x, dim, 0, reach), combined(slice(x, dim, 0, -reach), slice(x, dim, reach))},
              dim);
    }
    return {(attributes.reversed ? flip(x, dim) : x).to(inputs[0].dtype())};
  }

  Gradient gradient() const override { return Gradient::Defined; }
  void save(SaveRequest& request) const override {
    if (attributes.combine == Combine::Sum) return;
    request.save_input(0);
    request.save_output(0);
  }
  /// Only sums are ever reversed.
  TensorList backward(const BackwardContext& context) const override {
    const auto [dim, combine, reversed] = attributes;
    const Tensor grad = context.grad();
    if (combine == Combine::Sum) return {apply_one(Scan({dim, combine, !reversed}), {grad})};
    if (grad.numel() == 0) return {grad};
    const Tensor x = context.input(0);
    const Tensor y = context.output();
    const Recurrence from_the_end({.dim = dim, .reversed = true});
    if (combine == Combine::Product) {
      const Tensor before = cat({ones_like(narrow(y, dim, 0, 1)), without_last(y, dim)}, dim);
      return {before * apply_one(from_the_end, {grad, without_first(x, dim)})};
    }
    const Tensor kept_share = exp(without_last(y, dim) - without_first(y, dim));
    return {exp(x - y) * apply_one(from_the_end, {grad, kept_share})};
  }

  TensorList jvp(const Tangents& tangents) const override {
    return attributes.combine == Combine::Sum ? tangents.linear(*this) : TensorList();
  }
  TensorList vmap(const Batch& batch) const override {
    Scan all = *this;
    ++all.attributes.dim;
    return batch.through(all);
  }

 private:
  Tensor combined(const Tensor& a, const Tensor& b) const {
    if (attributes.combine == Combine::Sum) return a + b;
    return attributes.combine == Combine::Product ? a * b : logsumexp(stack({a, b}), 0);
  }

  bool in_place_;
};

class RunningExtreme final : public StructuredOp<RunningExtreme, RunningExtremeAttributes> {
 public:
  using StructuredOp::StructuredOp;

  std::string_view name() const override { return attributes.largest ? "cummax" : "cummin"; }
  ResultSpecs infer(TensorSpan inputs) const override {
    return {ResultSpec::contiguous(inputs[0].shape(), inputs[0].dtype()),
            ResultSpec::contiguous(inputs[0].shape(), DType::Int64)};
  }
  Gradient gradient() const override { return Gradient::Defined; }
  void save(SaveRequest& request) const override { request.save_output(1); }
  TensorList backward(const BackwardContext& context) const override {
    const Tensor grad = context.grad(0);
    return {scatter_add_(zeros_like(grad), attributes.dim, context.output(1), grad)};
  }

  TensorList jvp(const Tangents& tangents) const override {
    return tangents.selected(attributes.dim);
  }
  TensorList vmap(const Batch& batch) const override {
    RunningExtreme all = *this;
    ++all.attributes.dim;
    return batch.through(all);
  }
};

Tensor scan(std::string_view op, Combine combine, const Tensor& input, int64_t dim,
            std::optional<DType> asked) {
  const DType dtype = asked.value_or(accumulated_dtype(input));
  PLAIT_CHECK_AS(NotImplementedError, dtype != DType::Bool,
                 "{}: expected a dtype of numbers, but got bool", op);
  const bool in_place = !is_differentiable(input.dtype()) && !is_lowered(dtype) &&
                        input.dtype() != dtype && input.dim() > 0 && input.device().is_cpu() &&
                        !is_recording();
  const Scan primitive({wrap_dim(op, dim, input.dim()), combine}, in_place);
  if (in_place) {
    // The converted copy becomes the result.
    const Tensor result = copy_as(input, ResultSpec::contiguous(input.shape(), dtype));
    return plait::apply(primitive, {result}, {result}).front();
  }
  // These gradients are made from the result, which a half type would round too much.
  const bool keeps_result = combine != Combine::Sum && may_be_differentiated(input);
  const Tensor x = input.to(dtype).to(keeps_result ? compute_dtype(dtype) : dtype);
  if (x.is_complex() && combine == Combine::Product) {
    return x.dim() == 0 ? x.clone() : primitive.decompose({&x, 1})[0].contiguous();
  }
  if (x.dim() == 0) return unlinked_view(apply_one(primitive, {view(x, 1)}), {}).to(dtype);
  return apply_one(primitive, {x}).to(dtype);
}

ValuesAndIndices running_extreme(std::string_view op, const Tensor& input, int64_t dim,
                                 bool largest) {
  const RunningExtreme primitive({wrap_dim(op, dim, input.dim()), largest});
  const TensorList results = plait::apply(primitive, {input.dim() == 0 ? view(input, 1) : input});
  if (input.dim() == 0) return {unlinked_view(results[0], {}), unlinked_view(results[1], {})};
  return {results[0], results[1]};
}

const KernelRule kScan(+[](const ScanAttributes& scan, const Operands& given) {
  using Kind = ScanAttributes::Combine;
  given.length(0, scan.dim);
  const DType dtype = (scan.combine == Kind::LogSumExp ? given.floats(0) : given.any(0)).dtype();
  given.expect(scan.combine <= Kind::LogSumExp && dtype != DType::Bool,
               "a known way to combine, and numbers");
  return Scan(scan);
});

const KernelRule kRecurrence(+[](const RecurrenceAttributes& recurrence, const Operands& given) {
  const Tensor& terms = given.floats(0);
  const int64_t length = given.length(0, recurrence.dim);
  Dims links = terms.shape();
  links[recurrence.dim] = length - 1;
  given.expect(!is_half(terms.dtype()), "float32 or float64");
  given.shaped(1, links);
  return Recurrence(recurrence);
});

const KernelRule kExtreme(+[](const RunningExtremeAttributes& extreme, const Operands& given) {
  given.length(0, extreme.dim);
  return RunningExtreme(extreme);
});

}  // namespace

Tensor cumsum_uncast(const Tensor& input, int64_t dim, std::optional<DType> dtype) {
  return scan("cumsum", Combine::Sum, input, dim, dtype);
}

Tensor cumprod_uncast(const Tensor& input, int64_t dim, std::optional<DType> dtype) {
  return scan("cumprod", Combine::Product, input, dim, dtype);
}

Tensor logcumsumexp(const Tensor& input, int64_t dim) {
  PLAIT_CHECK_AS(NotImplementedError, input.is_floating_point(),
                 "logcumsumexp: expected a floating-point dtype, but got {}", input.dtype());
  return scan("logcumsumexp", Combine::LogSumExp, input, dim, {});
}

ValuesAndIndices cummax(const Tensor& input, int64_t dim) {
  return running_extreme("cummax", input, dim, true);
}

ValuesAndIndices cummin(const Tensor& input, int64_t dim) {
  return running_extreme("cummin", input, dim, false);
}

}  // namespace plait
