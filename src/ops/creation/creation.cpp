#include "plait/ops/creation.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/split.h"
#include "core/tensor_impl.h"
#include "core/tracer.h"
#include "ops/attributes/creation.h"
#include "ops/creation/copy.h"
#include "ops/kernel_rule.h"
#include "ops/lowering/lowering.h"
#include "ops/pointwise/pointwise.h"
#include "ops/pointwise/promotion.h"
#include "plait/ops/complex.h"

namespace plait {
namespace {

class Empty final : public Cloneable<Empty> {
 public:
  explicit Empty(ResultSpec result) : result_(std::move(result)) {}

  std::string_view name() const override { return "empty"; }
  bool only_allocates() const override { return true; }
  TensorList lower(const OpCall& call) const override {
    return {allocate_lowered(result_, call.backend->device())};
  }
  ResultSpecs infer(TensorSpan /*inputs*/) const override { return {result_}; }

 private:
  ResultSpec result_;
};

class Arange final : public StructuredOp<Arange, ArangeAttributes> {
 public:
  Arange(ArangeAttributes values, ResultSpec result)
      : StructuredOp(values), result_(std::move(result)) {}

  ResultSpecs infer(TensorSpan /*inputs*/) const override { return {result_}; }

  /// Made on the host, and moved.
  TensorList decompose(TensorSpan /*inputs*/) const override {
    if (!result_.device || result_.device->is_cpu()) return {};
    return {apply_one(Arange(attributes, {result_.layout, result_.dtype}), {}).to(*result_.device)};
  }

 private:
  ResultSpec result_;
};

ResultSpec spec_for(Layout layout, const TensorOptions& options, DType fallback) {
  return {std::move(layout), options.dtype.value_or(fallback), Packing::Never, options.device};
}

ResultSpec spec_like(std::string_view op, const Tensor& input, const TensorOptions& options,
                     MemoryFormat format) {
  ResultSpec spec = spec_for(layout_like(op, input, format), options, input.dtype());
  spec.device = options.device.value_or(input.device());
  if (input.impl().storage->packs_channels_of(input.impl().layout))
    spec.packing = Packing::Preferred;
  return spec;
}

Tensor finish(Tensor result, const TensorOptions& options) {
  if (options.requires_grad) result.requires_grad_();
  return result;
}

/// The number that a 0-d tensor stands for.
Operand number_of(const Operand& value) {
  if (!value.is_tensor()) return value;
  const Tensor& tensor = value.tensor();
  PLAIT_CHECK_AS(TypeError, tensor.dim() == 0 && !tensor.requires_grad(),
                 "full: expected a number or a 0-d tensor that requires no gradient as "
                 "'fill_value', but got a tensor of shape {}",
                 tensor.shape());
  if (!tensor.is_complex()) return tensor.item();
  return Operand::complex(real(tensor).item<double>(), imag(tensor).item<double>());
}

Tensor filled(ResultSpec spec, const Operand& given, const TensorOptions& options) {
  static const Pointwise constant(
      "full", Rule::First, 1, [](const Variables& v) { return Formula{v.in[0]}; }, kAnyDType);
  const Operand value = number_of(given);
  check_fill_value("full", value, spec.dtype);
  if (!value.is_complex_number())
    return finish(constant.with_result(std::move(spec), {value}), options);
  const Tensor number =
      complex_constant(value, is_complex(spec.dtype) ? spec.dtype : DType::Complex128,
                       spec.device.value_or(Device()));
  return finish(constant.with_result(std::move(spec), {number}), options);
}

int64_t arange_length(Scalar start, Scalar end, Scalar step, bool exact) {
  const double span = end.as<double>() - start.as<double>();
  const double steps = span / step.as<double>();
  PLAIT_CHECK(step.as<double>() != 0 && steps >= 0 && steps < 0x1p60,
              "arange: expected finite bounds and a non-zero step from start towards end, but got "
              "start {}, end {} and step {}",
              start, end, step);
  if (!exact) return static_cast<int64_t>(std::ceil(steps));
  // Large integers have no exact double, and their distance may overflow int64.
  __extension__ using Wide = __int128;
  const auto wide = [](Scalar number) {
    return number.dtype() == DType::UInt64 ? Wide{number.as<uint64_t>()} : number.as<int64_t>();
  };
  const Wide stride = wide(step);
  const Wide distance = wide(end) - wide(start);
  return static_cast<int64_t>((distance + stride - (stride > 0 ? 1 : -1)) / stride);
}

const KernelRule kRule(+[](const ArangeAttributes& range, const Operands& given) {
  return Arange(range, ResultSpec::contiguous(given.result().layout.numel(), given.result().dtype));
});

}  // namespace

Tensor empty(const Dims& shape, const TensorOptions& options, MemoryFormat format) {
  const Empty op(spec_for(Layout::in_format("empty", shape, format), options, get_default_dtype()));
  return finish(apply_one(op, {}), options);
}

Tensor zeros(const Dims& shape, const TensorOptions& options, MemoryFormat format) {
  check_shape("zeros", shape);
  return filled(spec_for(Layout::in_format("zeros", shape, format), options, get_default_dtype()),
                0.0, options);
}

Tensor ones(const Dims& shape, const TensorOptions& options, MemoryFormat format) {
  check_shape("ones", shape);
  return filled(spec_for(Layout::in_format("ones", shape, format), options, get_default_dtype()),
                1.0, options);
}

Tensor full(const Dims& shape, const Operand& value, const TensorOptions& options) {
  const Operand number = number_of(value);
  const DType natural = promote({&number, 1});
  return filled(spec_for(Layout::contiguous(shape), options, natural), number, options);
}

Tensor empty_like(const Tensor& input, const TensorOptions& options, MemoryFormat format) {
  if (is_split_tensor(input)) return zeros_like(input, options, format);
  return finish(apply_one(Empty(spec_like("empty_like", input, options, format)), {}), options);
}

Tensor zeros_like(const Tensor& input, const TensorOptions& options, MemoryFormat format) {
  return full_like(input, 0, options, format);
}

Tensor ones_like(const Tensor& input, const TensorOptions& options, MemoryFormat format) {
  return full_like(input, 1, options, format);
}

Tensor full_like(const Tensor& input, const Operand& value, const TensorOptions& options,
                 MemoryFormat format) {
  if (const std::shared_ptr<const Placement> placement = placement_of(input)) {
    const TensorOptions kind{options.dtype.value_or(input.dtype()),
                             options.device.value_or(input.device())};
    const Tensor values = placement->place(full({}, value, kind).expand(input.shape()));
    const Layout layout = layout_like("full_like", input, format);
    return finish(layout.is_contiguous() ? values : copy_as(values, {layout, values.dtype()}),
                  options);
  }
  return filled(spec_like("full_like", input, options, format), value, options);
}

Tensor new_empty(const Tensor& input, const Dims& shape, const TensorOptions& options) {
  if (is_split_tensor(input)) return new_zeros(input, shape, options);
  return empty(shape, options_like(input, options));
}

Tensor new_zeros(const Tensor& input, const Dims& shape, const TensorOptions& options) {
  return zeros(shape, options_like(input, options));
}

Tensor new_ones(const Tensor& input, const Dims& shape, const TensorOptions& options) {
  return ones(shape, options_like(input, options));
}

Tensor new_full(const Tensor& input, const Dims& shape, const Operand& value,
                const TensorOptions& options) {
  return full(shape, value, options_like(input, options));
}

Tensor arange(Scalar start, Scalar end, Scalar step, const TensorOptions& options) {
  const bool exact =
      !start.is_floating_point() && !end.is_floating_point() && !step.is_floating_point();
  const ResultSpec spec = spec_for(Layout::contiguous(arange_length(start, end, step, exact)),
                                   options, exact ? DType::Int64 : get_default_dtype());
  PLAIT_CHECK_AS(NotImplementedError, spec.dtype != DType::Bool,
                 "arange: expected a numeric dtype, but got bool");
  check_fits("arange", start, is_integer(spec.dtype) ? spec.dtype : DType::Float64);
  if (is_integer(spec.dtype) && end.dtype() == DType::UInt64) {
    check_fits("arange", end.as<uint64_t>() - 1, spec.dtype);
  }
  const Arange op({as_attribute(start, spec.dtype), as_attribute(step, spec.dtype)}, spec);
  return finish(apply_one(op, {}), options);
}

Tensor arange(Scalar end, const TensorOptions& options) { return arange(0, end, 1, options); }

Tensor linspace(double start, double end, int64_t steps, const TensorOptions& options) {
  // Each half is measured from its own end, so that both ends are exact.
  static const Pointwise spaced("linspace", Rule::First, 5, [](const Variables& v) {
    const Expr& i = v.in[1];
    const Expr from_start = i <= v.in[4] / 2;
    return Formula{
        fma(i - where(from_start, 0, v.in[4]), v.in[3], where(from_start, v.in[0], v.in[2]))};
  });
  PLAIT_CHECK(steps >= 0, "linspace: expected at least 0 steps, but got {}", steps);
  const DType dtype = options.dtype.value_or(get_default_dtype());
  PLAIT_CHECK_AS(NotImplementedError, dtype != DType::Bool,
                 "linspace: expected a numeric dtype, but got bool");
  if (is_integer(dtype)) {
    start = std::trunc(start);
    end = std::trunc(end);
  }
  const DType narrowest = std::in_range<int32_t>(steps) ? DType::Int32 : DType::Int64;
  const Tensor index = arange(steps, {.dtype = narrowest, .device = options.device});
  // The first operand decides the dtype to compute in.
  const Tensor first = full({}, start, {.dtype = DType::Float64, .device = options.device});
  const double step = steps > 1 ? (end - start) / static_cast<double>(steps - 1) : 0;
  return finish(spaced.with_result(spec_for(Layout::contiguous(steps), options, dtype),
                                   {first, index, end, step, steps - 1}),
                options);
}

Tensor logspace(double start, double end, int64_t steps, double base,
                const TensorOptions& options) {
  static const Pointwise powers("logspace", Rule::First, 2,
                                [](const Variables& v) { return Formula{pow(v.in[1], v.in[0])}; });
  PLAIT_CHECK(steps >= 0, "logspace: expected at least 0 steps, but got {}", steps);
  const ResultSpec spec = spec_for(Layout::contiguous(steps), options, get_default_dtype());
  PLAIT_CHECK_AS(NotImplementedError, spec.dtype != DType::Bool,
                 "logspace: expected a numeric dtype, but got bool");
  if (is_integer(spec.dtype)) {
    start = std::trunc(start);
    end = std::trunc(end);
  }
  const Tensor exponents =
      linspace(start, end, steps, {.dtype = DType::Float64, .device = options.device});
  return finish(powers.with_result(spec, {exponents, base}), options);
}

Tensor eye(int64_t rows, std::optional<int64_t> columns, const TensorOptions& options) {
  const Dims shape = {rows, columns.value_or(rows)};
  check_shape("eye", shape);
  const Tensor result = zeros(shape, {.dtype = options.dtype, .device = options.device});
  alias(result, {std::min(shape[0], shape[1]), shape[1] + 1}).fill_(1);
  return finish(result, options);
}

Tensor from_blob(void* data, const Dims& shape, DType dtype, const std::optional<Dims>& strides,
                 std::function<void()> release) {
  check_shape("from_blob", shape);
  Layout layout = strides ? Layout{shape, *strides} : Layout::contiguous(shape);
  PLAIT_CHECK_AS(ValueError,
                 layout.strides.size() == shape.size() &&
                     std::all_of(layout.strides.begin(), layout.strides.end(),
                                 [](int64_t stride) { return stride >= 0; }),
                 "from_blob: expected {} strides of at least 0, but got {}", shape.size(),
                 layout.strides);
  PLAIT_CHECK_AS(
      ValueError,
      layout.numel() == 0 ||
          (data != nullptr && reinterpret_cast<uintptr_t>(data) % itemsize(real_dtype(dtype)) == 0),
      "from_blob: expected memory that is aligned for {}, but got the address {}", dtype, data);
  auto storage = std::make_shared<Storage>(
      Memory::borrowed(data, layout.extent() * itemsize(dtype), std::move(release)));
  Tensor result(std::make_shared<TensorImpl>(std::move(storage), std::move(layout), dtype));
  if (Tracer* tracer = active_tracer()) tracer->borrow(result);
  return result;
}

Tensor tensor(const Tensor& input, const TensorOptions& options) {
  const Tensor source = input.detach();
  const Tensor copy = convert(source, source.device(), options.dtype.value_or(source.dtype()),
                              MemoryFormat::Preserve, /*copy=*/true, /*non_blocking=*/false);
  return finish(copy.to(options.device.value_or(source.device())), options);
}

}  // namespace plait
