#include "plait/ops/batch_norm.h"

#include <array>
#include <utility>

#include "core/dispatch.h"
#include "core/op.h"
#include "ops/attributes/batch_norm.h"
#include "ops/dtypes.h"
#include "ops/kernel_rule.h"
#include "ops/normalization/batch_norm_parts.h"
#include "ops/pointwise/pointwise.h"
#include "ops/transform_rules.h"
#include "plait/grad_mode.h"
#include "plait/ops/creation.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/reduction.h"

namespace plait {
namespace {

/// All dimensions but the channels.
Dims sample_dims(const Tensor& input) {
  Dims dims = 0;
  for (int64_t dim = 2; dim < input.dim(); ++dim) dims.push_back(dim);
  return dims;
}

int64_t values_per_channel(const Tensor& input) {
  return input.numel() == 0 ? 0 : input.numel() / input.size(1);
}

/// A vector of shape (C), made to broadcast along the channels of `input`.
Tensor along_channels(const Tensor& values, const Tensor& input) {
  Dims shape = Dims::filled(input.dim() - 1, 1);
  shape[0] = input.size(1);
  return widened(values).reshape(shape);
}

/// weight / sqrt(variance + eps), where `weight` may be undefined.
Tensor channel_scale(const Tensor& input, const Tensor& variance, const Tensor& weight,
                     double eps) {
  const Tensor scale = rsqrt(along_channels(variance, input) + eps);
  return weight.defined() ? scale * along_channels(weight, input) : scale;
}

Tensor normalized(const Tensor& input, const Tensor& mean, const Tensor& variance,
                  const Tensor& weight, double eps) {
  return (input - along_channels(mean, input)) * channel_scale(input, variance, weight, eps);
}

ResultSpecs two_per_channel(const Tensor& input) {
  return ResultSpecs(2, ResultSpec::contiguous(input.size(1), compute_dtype(input.dtype())));
}

ResultSpecs one_like(const Tensor& input) {
  return {ResultSpec::image_like(input, input.shape(), input.dtype(), Packing::LikeInputs)};
}

class Statistics : public StructuredOp<Statistics, BatchNormStatisticsAttributes> {
 public:
  ResultSpecs infer(TensorSpan inputs) const override { return two_per_channel(inputs[0]); }
  TensorList decompose(TensorSpan inputs) const override {
    const Tensor input = widened(inputs[0]);
    return {input.mean(sample_dims(input)), var(input, sample_dims(input), 0)};
  }
  Gradient gradient() const override { return Gradient::Decomposed; }
};

class GradientSums : public StructuredOp<GradientSums, BatchNormGradientSumsAttributes> {
 public:
  using StructuredOp::StructuredOp;

  ResultSpecs infer(TensorSpan inputs) const override { return two_per_channel(inputs[1]); }
  TensorList decompose(TensorSpan inputs) const override {
    const Tensor grad = widened(inputs[0]);
    const Tensor unit = normalized(inputs[1], inputs[2], inputs[3], {}, attributes.eps);
    return {(grad * unit).sum(sample_dims(grad)), grad.sum(sample_dims(grad))};
  }
  Gradient gradient() const override { return Gradient::Decomposed; }
};

class InputGradient : public StructuredOp<InputGradient, BatchNormInputGradientAttributes> {
 public:
  using StructuredOp::StructuredOp;

  ResultSpecs infer(TensorSpan inputs) const override { return one_like(inputs[1]); }
  TensorList decompose(TensorSpan inputs) const override {
    const Tensor& input = inputs[1];
    const Tensor unit = normalized(input, inputs[2], inputs[3], {}, attributes.eps);
    const Tensor through_statistics =
        (along_channels(inputs[6], input) + unit * along_channels(inputs[5], input)) /
        attributes.count;
    const Tensor scale = channel_scale(input, inputs[3], inputs[4], attributes.eps);
    return {((inputs[0] - through_statistics) * scale).to(input.dtype())};
  }
  Gradient gradient() const override { return Gradient::Decomposed; }
};

/// Mean and variance get no gradient. If they are the input's own, the input's gradient includes
/// what would flow through them.
class Normalize : public StructuredOp<Normalize, BatchNormAttributes> {
 public:
  /// With `total`, the statistics are those of a larger batch, whose count is a further input.
  Normalize(double eps, bool has_own_statistics, decltype(SharedBatch::total) total = {})
      : StructuredOp({eps}), has_own_statistics_(has_own_statistics), total_(std::move(total)) {}

  ResultSpecs infer(TensorSpan inputs) const override { return one_like(inputs[kInput]); }
  TensorList decompose(TensorSpan inputs) const override {
    const Tensor& input = inputs[kInput];
    const TensorList statistics = differentiable(input, inputs[kMean], inputs[kVariance]);
    Tensor result =
        normalized(input, statistics[0], statistics[1], inputs[kWeight], attributes.eps);
    if (inputs[kBias].defined()) result = result + along_channels(inputs[kBias], input);
    return {result.to(input.dtype())};
  }

  Gradient gradient() const override { return Gradient::Defined; }
  void save(SaveRequest& request) const override {
    if (has_own_statistics_ || request.needs(kWeight) || request.needs(kBias)) {
      request.save_input(kInput);
    }
    for (const size_t input : {kMean, kVariance, kWeight}) request.save_input(input);
    if (total_) request.save_input(kCount);
  }
  TensorList backward(const BackwardContext& context) const override {
    PLAIT_CHECK_AS(NotImplementedError, !total_ || !is_grad_enabled(),
                   "batch_norm: create_graph=True cannot go through SyncBatchNorm");
    const double eps = attributes.eps;
    const Tensor grad = context.grad();
    const Tensor weight = context.input(kWeight);
    const bool needs_sums = has_own_statistics_ || context.needs(kWeight) || context.needs(kBias);
    const Tensor input = needs_sums ? context.input(kInput) : Tensor();
    const TensorList statistics =
        differentiable(input, context.input(kMean), context.input(kVariance));
    const Tensor& mean = statistics[0];
    const Tensor& variance = statistics[1];

    TensorList grads(kBias + 1, Tensor());
    if (needs_sums) {
      const TensorList sums =
          total_ && grad.numel() == 0
              ? TensorList{zeros_like(mean), zeros_like(mean)}
              : plait::apply(GradientSums({eps}), {grad, input, mean, variance});
      grads[kWeight] = sums[0];
      grads[kBias] = sums[1];
    }
    if (!context.needs(kInput)) return grads;
    if (total_) {
      const TensorList sums = total_({grads[kWeight], grads[kBias]});
      const Tensor count = context.input(kCount);
      grads[kInput] = apply_one(InputGradient({eps, 1}), {grad, input, mean, variance, weight,
                                                          sums[0] / count, sums[1] / count});
    } else if (has_own_statistics_) {
      grads[kInput] =
          apply_one(InputGradient({eps, values_per_channel(grad)}),
                    {grad, input, mean, variance, weight, grads[kWeight], grads[kBias]});
    } else {
      grads[kInput] = grad * channel_scale(grad, variance, weight, eps);
    }
    return grads;
  }

  TensorList jvp(const Tangents& /*tangents*/) const override {
    PLAIT_CHECK_AS(NotImplementedError, !total_,
                   "batch_norm: forward mode cannot go through SyncBatchNorm");
    return {};
  }
  TensorList vmap(const Batch& batch) const override {
    return has_own_statistics_ ? TensorList() : batch.through_merged(*this, {kInput});
  }

 private:
  enum Input : uint8_t { kInput, kMean, kVariance, kWeight, kBias, kCount };

  /// The statistics for a formula that autograd may record, which must see what they depend on.
  TensorList differentiable(const Tensor& input, const Tensor& mean, const Tensor& variance) const {
    if (!has_own_statistics_ || total_ || !may_be_differentiated(input)) return {mean, variance};
    return plait::apply(Statistics(), {input});
  }

  bool has_own_statistics_;
  decltype(SharedBatch::total) total_;
};

void check_per_channel(std::string_view name, const Tensor& values, const Tensor& input) {
  if (!values.defined()) return;
  PLAIT_CHECK(values.shape() == Dims(input.size(1)),
              "batch_norm: expected {} of shape [{}] for an input of shape {}, but got {}", name,
              input.size(1), input.shape(), values.shape());
  PLAIT_CHECK(values.dtype() == input.dtype() || values.dtype() == compute_dtype(input.dtype()),
              "batch_norm: expected {} of the input's dtype {}, but got {}", name, input.dtype(),
              values.dtype());
  PLAIT_CHECK(values.device() == input.device(),
              "batch_norm: expected {} on the input's device {}, but got {}", name, input.device(),
              values.device());
}

void check_running_statistic(std::string_view name, const Tensor& values, const Tensor& input) {
  check_per_channel(name, values, input);
  PLAIT_CHECK(!values.defined() || !values.requires_grad() || !is_grad_enabled(),
              "batch_norm: expected {} without a gradient, but it requires one", name);
}

void update_running_statistics(const Tensor& running_mean, const Tensor& running_var,
                               const TensorList& batch, double momentum,
                               const Operand& correction) {
  static const FusedUpdate kUpdate = [] {
    const Expr share = Expr::input(4);
    const Expr unbiased = Expr::input(1) * Expr::input(5);
    const std::array outputs = {(1 - share) * Expr::input(2) + share * Expr::input(0),
                                (1 - share) * Expr::input(3) + share * unbiased};
    return FusedUpdate("batch_norm", outputs);
  }();
  const std::array<Operand, 6> operands = {batch[0],    batch[1], running_mean,
                                           running_var, momentum, correction};
  const NoGrad no_grad;
  kUpdate(operands, std::array{running_mean, running_var});
}

void check_arguments(const Tensor& input, const Tensor& running_mean, const Tensor& running_var,
                     const Tensor& weight, const Tensor& bias, const BatchNormOptions& options) {
  PLAIT_CHECK(input.dim() >= 2, "batch_norm: expected an input of shape (N, C, ...), but got {}",
              input.shape());
  PLAIT_CHECK_AS(NotImplementedError, input.is_floating_point(),
                 "batch_norm: expected a floating-point input, but got {}", input.dtype());
  PLAIT_CHECK_AS(ValueError, options.training ? options.eps > 0 : options.eps >= 0,
                 "batch_norm: expected a {} eps, but got {}",
                 options.training ? "positive" : "non-negative", options.eps);
  PLAIT_CHECK(options.training || (running_mean.defined() && running_var.defined()),
              "batch_norm: expected running_mean and running_var outside training, but got None");
  PLAIT_CHECK_AS(ValueError, running_mean.defined() == running_var.defined(),
                 "batch_norm: expected both running_mean and running_var or neither, but got one");
  check_running_statistic("running_mean", running_mean, input);
  check_running_statistic("running_var", running_var, input);
  check_per_channel("weight", weight, input);
  check_per_channel("bias", bias, input);
}

/// Checks x, which follows its gradient if it is input 1, and the `count` vectors after it.
void check_operands(const Operands& given, size_t x, size_t count,
                    std::initializer_list<size_t> optional = {}) {
  const Tensor& input = given.floats(x, 2);
  given.shaped(0, input.shape());
  for (size_t i = x + 1; i <= x + count; ++i) {
    if (std::ranges::count(optional, i) == 0) given.any(i);
    given.shaped_if_given(i, input.size(1));
  }
}

const KernelRule kStatistics(+[](const BatchNormStatisticsAttributes& /*none*/,
                                 const Operands& given) {
  given.expect(given.floats(0, 2).numel() > 0, "values in each channel");
  return Statistics();
});

const KernelRule kNormalize(+[](const BatchNormAttributes& norm, const Operands& given) {
  check_operands(given, 0, 4, {3, 4});
  return Normalize(norm.eps, false);
});

const KernelRule kSums(+[](const BatchNormGradientSumsAttributes& sums, const Operands& given) {
  check_operands(given, 1, 2);
  return GradientSums(sums);
});

const KernelRule kInputGradient(+[](const BatchNormInputGradientAttributes& gradient,
                                    const Operands& given) {
  check_operands(given, 1, 5, {4});
  return InputGradient(gradient);
});

}  // namespace

TensorList channel_statistics(const Tensor& input) {
  return plait::apply(Statistics(), {input.detach()});
}

Tensor shared_batch_norm(const Tensor& input, const Tensor& running_mean, const Tensor& running_var,
                         const Tensor& weight, const Tensor& bias, const BatchNormOptions& options,
                         const SharedBatch& batch) {
  check_arguments(input, running_mean, running_var, weight, bias, options);
  const TensorList whole = batch.statistics(input);
  const Tensor& count = whole[2];
  Tensor result = apply_one(Normalize(options.eps, true, batch.total),
                            {input, whole[0], whole[1], weight, bias, count});
  if (running_mean.defined()) {
    update_running_statistics(running_mean, running_var, whole, options.momentum,
                              count / clamp_min(count - 1, 1));
  }
  return result;
}

Tensor batch_norm(const Tensor& input, const Tensor& running_mean, const Tensor& running_var,
                  const Tensor& weight, const Tensor& bias, const BatchNormOptions& options) {
  check_arguments(input, running_mean, running_var, weight, bias, options);
  if (!options.training) {
    // Copies, so that a training step may come between this pass and its backward pass.
    const auto kept = [](const Tensor& values) {
      return is_grad_enabled() ? values.clone() : values;
    };
    return apply_one(Normalize(options.eps, false),
                     {input, kept(running_mean), kept(running_var), weight, bias});
  }
  const int64_t count = values_per_channel(input);
  PLAIT_CHECK_AS(
      ValueError, count != 1,
      "batch_norm: expected more than 1 value per channel when training, but got shape {}",
      input.shape());
  if (count == 0) {
    const Tensor unused = ones(input.size(1), input.options());
    return apply_one(Normalize(options.eps, false), {input, unused, unused, weight, bias});
  }
  const TensorList batch = channel_statistics(input);
  Tensor result =
      apply_one(Normalize(options.eps, true), {input, batch[0], batch[1], weight, bias});
  if (running_mean.defined()) {
    update_running_statistics(running_mean, running_var, batch, options.momentum,
                              static_cast<double>(count) / static_cast<double>(count - 1));
  }
  return result;
}

}  // namespace plait
