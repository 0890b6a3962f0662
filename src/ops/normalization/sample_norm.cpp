#include "plait/ops/sample_norm.h"

#include <algorithm>
#include <limits>

#include "core/dispatch.h"
#include "core/op.h"
#include "ops/attributes/sample_norm.h"
#include "ops/dtypes.h"
#include "ops/kernel_rule.h"
#include "ops/transform_rules.h"
#include "plait/grad_mode.h"
#include "plait/ops/batch_norm.h"
#include "plait/ops/creation.h"
#include "plait/ops/join.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/reduction.h"

namespace plait {
namespace {

Tensor affine(const Tensor& input, const Tensor& weight, const Tensor& bias = {}) {
  const Tensor scaled = weight.defined() ? input * weight : input;
  return bias.defined() ? scaled + bias : scaled;
}

/// Both norms in ops. Each normalizes its input, reshaped to `rows`, over the dimensions from
/// `first` on. None are merged, so that it also runs on tensors that are split over ranks.
class NormalizedRows {
 public:
  NormalizedRows(const Tensor& input, const Dims& rows, int64_t first, double eps, bool centered)
      : shape_(input.shape()), centered_(centered) {
    for (int64_t dim = first; dim < rows.rank(); ++dim) dims_.push_back(dim);
    Tensor values = widened(input).reshape(rows);
    if (centered) {
      mean_ = values.mean(dims_, true);
      values = values - mean_;
    }
    variance_ = square(values).mean(dims_, true);
    scale_ = rsqrt(variance_ + eps);
    unit_ = values * scale_;
  }

  Tensor mean() const { return mean_.squeeze(dims_); }
  Tensor variance() const { return variance_.squeeze(dims_); }
  /// The result before weight and bias.
  Tensor unit() const { return unit_.reshape(shape_); }

  /// The gradient of the input, from that of `unit`.
  Tensor input_gradient(const Tensor& unit_grad) const {
    const Tensor grad = unit_grad.reshape(unit_.shape());
    const Tensor projected = grad - unit_ * (grad * unit_).mean(dims_, true);
    return ((centered_ ? projected - grad.mean(dims_, true) : projected) * scale_).reshape(shape_);
  }

 private:
  Dims shape_;
  Dims dims_;
  bool centered_;
  Tensor mean_;
  Tensor variance_;
  Tensor scale_;
  Tensor unit_;
};

Dims trailing_shape(const Tensor& input, int64_t rank) {
  return {input.shape().end() - rank, input.shape().end()};
}

NormalizedRows normalized_layers(const Tensor& input, const LayerNormAttributes& norm) {
  return {input, input.shape(), input.dim() - norm.rank, norm.eps, norm.centered};
}

class LayerNormBackward : public StructuredOp<LayerNormBackward, LayerNormBackwardAttributes> {
 public:
  using StructuredOp::StructuredOp;

  ResultSpecs infer(TensorSpan inputs) const override {
    const Tensor& input = inputs[1];
    const ResultSpec parameter = ResultSpec::contiguous(
        trailing_shape(input, attributes.forward.rank), compute_dtype(input.dtype()));
    return {ResultSpec::contiguous(input.shape(), input.dtype()), parameter, parameter};
  }
  TensorList decompose(TensorSpan inputs) const override {
    const Tensor grad = widened(inputs[0]);
    const NormalizedRows rows = normalized_layers(inputs[1], attributes.forward);
    const Dims shape = trailing_shape(grad, attributes.forward.rank);
    return {rows.input_gradient(affine(grad, inputs[2])).to(inputs[1].dtype()),
            sum_to_size(grad * rows.unit(), shape), sum_to_size(grad, shape)};
  }
  Gradient gradient() const override { return Gradient::Decomposed; }
};

/// The backward pass finds the statistics again, since it has each row in the cache anyway.
class LayerNorm : public StructuredOp<LayerNorm, LayerNormAttributes> {
 public:
  using StructuredOp::StructuredOp;

  std::string_view name() const override { return attributes.centered ? "layer_norm" : "rms_norm"; }
  ResultSpecs infer(TensorSpan inputs) const override {
    return {ResultSpec::contiguous(inputs[0].shape(), inputs[0].dtype())};
  }
  TensorList decompose(TensorSpan inputs) const override {
    const Tensor unit = normalized_layers(inputs[0], attributes).unit();
    return {affine(unit, inputs[1], inputs[2]).to(inputs[0].dtype()).contiguous()};
  }
  Gradient gradient() const override { return Gradient::Defined; }
  void save(SaveRequest& request) const override {
    request.save_input(0);
    request.save_input(1);
  }
  TensorList backward(const BackwardContext& context) const override {
    return plait::apply(LayerNormBackward({attributes}),
                        {context.grad(), context.input(0), context.input(1)});
  }

  TensorList vmap(const Batch& batch) const override {
    return batch.batches_only({0}) ? plait::apply(*this, batch.inputs) : TensorList();
  }
};

NormalizedRows normalized_groups(const Tensor& input, const GroupNormAttributes& norm) {
  Dims rows = {input.size(0), norm.groups, input.size(1) / norm.groups};
  rows.append(input.shape().begin() + 2, input.shape().end());
  return {input, rows, 2, norm.eps, true};
}

/// The shape in which a vector broadcasts along the channels of `input`.
Dims channel_shape(const Tensor& input) {
  Dims shape = Dims::filled(input.dim() - 1, 1);
  shape[0] = input.size(1);
  return shape;
}

Tensor along_channels(const Tensor& values, const Tensor& input) {
  return values.defined() ? values.reshape(channel_shape(input)) : values;
}

/// A result like `input`, and two of `shape` in the dtype that it computes in.
ResultSpecs image_and_two(const Tensor& input, const Dims& shape) {
  const ResultSpec small = ResultSpec::contiguous(shape, compute_dtype(input.dtype()));
  return {ResultSpec::image_like(input, input.shape(), input.dtype(), Packing::LikeInputs), small,
          small};
}

class GroupNormBackward : public StructuredOp<GroupNormBackward, GroupNormBackwardAttributes> {
 public:
  using StructuredOp::StructuredOp;

  ResultSpecs infer(TensorSpan inputs) const override {
    return image_and_two(inputs[1], inputs[1].size(1));
  }
  TensorList decompose(TensorSpan inputs) const override {
    const Tensor grad = widened(inputs[0]);
    const NormalizedRows rows = normalized_groups(inputs[1], attributes.forward);
    const Tensor unit_grad = affine(grad, along_channels(inputs[2], grad));
    return {rows.input_gradient(unit_grad).to(inputs[1].dtype()),
            sum_to_size(grad * rows.unit(), channel_shape(grad)).flatten(),
            sum_to_size(grad, channel_shape(grad)).flatten()};
  }
  Gradient gradient() const override { return Gradient::Decomposed; }
};

/// No gradient flows through the mean and the variance that it returns.
class GroupNorm : public StructuredOp<GroupNorm, GroupNormAttributes> {
 public:
  using StructuredOp::StructuredOp;

  ResultSpecs infer(TensorSpan inputs) const override {
    return image_and_two(inputs[0], {inputs[0].size(0), attributes.groups});
  }
  TensorList decompose(TensorSpan inputs) const override {
    const Tensor& input = inputs[0];
    const NormalizedRows rows = normalized_groups(input, attributes);
    const Tensor result =
        affine(rows.unit(), along_channels(inputs[1], input), along_channels(inputs[2], input));
    return {result.to(input.dtype()), rows.mean(), rows.variance()};
  }
  Gradient gradient() const override { return Gradient::Defined; }
  void save(SaveRequest& request) const override {
    request.save_input(0);
    request.save_input(1);
    request.save_output(1);
    request.save_output(2);
  }
  TensorList backward(const BackwardContext& context) const override {
    return plait::apply(GroupNormBackward({attributes}),
                        {context.grad(), context.input(0), context.input(1),
                         context.output(1).detach(), context.output(2).detach()});
  }

  TensorList vmap(const Batch& batch) const override { return batch.through_merged(*this, {0}); }
};

void check_parameter(std::string_view op, std::string_view name, const Tensor& values,
                     const Dims& shape, const Tensor& input) {
  if (!values.defined()) return;
  PLAIT_CHECK(values.shape() == shape, "{}: expected {} of shape {}, but got {}", op, name, shape,
              values.shape());
  PLAIT_CHECK(values.dtype() == input.dtype() || values.dtype() == compute_dtype(input.dtype()),
              "{}: expected {} of the input's dtype {}, but got {}", op, name, input.dtype(),
              values.dtype());
  PLAIT_CHECK(values.device() == input.device(),
              "{}: expected {} on the input's device {}, but got {}", op, name, input.device(),
              values.device());
}

Tensor apply_layer_norm(const LayerNorm& op, const Tensor& input, const Dims& shape,
                        const Tensor& weight, const Tensor& bias) {
  PLAIT_CHECK(!shape.empty(), "{}: expected a normalized_shape with at least one size, but got []",
              op.name());
  PLAIT_CHECK(input.dim() >= shape.rank() && trailing_shape(input, shape.rank()) == shape,
              "{}: expected an input whose shape ends in normalized_shape {}, but got {}",
              op.name(), shape, input.shape());
  check_floating(op.name(), input.dtype());
  check_parameter(op.name(), "weight", weight, shape, input);
  check_parameter(op.name(), "bias", bias, shape, input);
  return apply_one(op, {input, weight, bias});
}

void check_channel_norm(std::string_view op, const Tensor& input, const Tensor& weight,
                        const Tensor& bias) {
  PLAIT_CHECK(input.dim() >= 2, "{}: expected an input of shape (N, C, ...), but got {}", op,
              input.shape());
  check_floating(op, input.dtype());
  check_parameter(op, "weight", weight, input.size(1), input);
  check_parameter(op, "bias", bias, input.size(1), input);
}

/// The result for an empty input, which still gives weight and bias their gradients of zeros.
Tensor empty_result(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  return affine(input.clone(), along_channels(weight, input), along_channels(bias, input))
      .to(input.dtype());
}

/// Checks input `x` and the weight after it, and returns the weight's shape.
Dims check_layers(const LayerNormAttributes& norm, size_t x, const Operands& given) {
  given.expect(norm.rank > 0, "a dimension to normalize");
  Dims shape = trailing_shape(given.floats(x, norm.rank), norm.rank);
  given.shaped_if_given(x + 1, shape);
  return shape;
}

/// Checks input `x` and the weight after it, and returns x.
const Tensor& check_groups(const GroupNormAttributes& norm, size_t x, const Operands& given) {
  const Tensor& input = given.floats(x, 2);
  given.expect(input.numel() > 0 && norm.groups > 0 && input.size(1) % norm.groups == 0,
               "values in channels that the groups divide");
  given.shaped_if_given(x + 1, input.size(1));
  return input;
}

const KernelRule kLayers(+[](const LayerNormAttributes& norm, const Operands& given) {
  given.shaped_if_given(2, check_layers(norm, 0, given));
  return LayerNorm(norm);
});

const KernelRule kLayersBackward(+[](const LayerNormBackwardAttributes& backward,
                                     const Operands& given) {
  check_layers(backward.forward, 1, given);
  given.shaped(0, given.any(1).shape());
  return LayerNormBackward(backward);
});

const KernelRule kGroups(+[](const GroupNormAttributes& norm, const Operands& given) {
  given.shaped_if_given(2, check_groups(norm, 0, given).size(1));
  return GroupNorm(norm);
});

const KernelRule kGroupsBackward(+[](const GroupNormBackwardAttributes& backward,
                                     const Operands& given) {
  const Tensor& input = check_groups(backward.forward, 1, given);
  given.shaped(0, input.shape());
  for (const size_t i : {3, 4}) given.shaped(i, {input.size(0), backward.forward.groups});
  return GroupNormBackward(backward);
});

}  // namespace

Tensor layer_norm_uncast(const Tensor& input, const Dims& normalized_shape, const Tensor& weight,
                         const Tensor& bias, double eps) {
  const LayerNorm op({.rank = normalized_shape.rank(), .eps = eps});
  return apply_layer_norm(op, input, normalized_shape, weight, bias);
}

Tensor rms_norm(const Tensor& input, const Dims& normalized_shape, const Tensor& weight,
                std::optional<double> eps) {
  const double precision = input.dtype() == DType::Float64 ? std::numeric_limits<double>::epsilon()
                                                           : std::numeric_limits<float>::epsilon();
  const LayerNorm op(
      {.rank = normalized_shape.rank(), .eps = eps.value_or(precision), .centered = false});
  const bool is_mixed = weight.defined() && weight.dtype() != input.dtype();
  return apply_layer_norm(op, input, normalized_shape,
                          is_mixed ? weight.to(compute_dtype(input.dtype())) : weight, {});
}

Tensor group_norm_uncast(const Tensor& input, int64_t num_groups, const Tensor& weight,
                         const Tensor& bias, double eps) {
  check_channel_norm("group_norm", input, weight, bias);
  PLAIT_CHECK(num_groups > 0 && input.size(1) % num_groups == 0,
              "group_norm: expected channels that are divisible by a positive num_groups, but got "
              "shape {} and num_groups={}",
              input.shape(), num_groups);
  if (input.numel() == 0) return empty_result(input, weight, bias);
  return apply_one(GroupNorm({num_groups, eps}), {input, weight, bias});
}

Tensor instance_norm(const Tensor& input, const Tensor& running_mean, const Tensor& running_var,
                     const Tensor& weight, const Tensor& bias, const InstanceNormOptions& options) {
  constexpr std::string_view kOp = "instance_norm";
  check_channel_norm(kOp, input, weight, bias);
  check_parameter(kOp, "running_mean", running_mean, input.size(1), input);
  check_parameter(kOp, "running_var", running_var, input.size(1), input);
  if (!options.use_input_stats) {
    PLAIT_CHECK(running_mean.defined() && running_var.defined(),
                "instance_norm: expected running_mean and running_var when use_input_stats is "
                "false, but got None");
    return batch_norm(input, running_mean, running_var, weight, bias, {.eps = options.eps});
  }
  PLAIT_CHECK_AS(
      ValueError, running_mean.defined() == running_var.defined(),
      "instance_norm: expected both running_mean and running_var or neither, but got one");
  const auto count = static_cast<double>(trailing_shape(input, input.dim() - 2).product());
  PLAIT_CHECK_AS(ValueError, count != 1,
                 "instance_norm: expected more than 1 spatial element when training, but got "
                 "shape {}",
                 input.shape());
  if (input.numel() == 0) return empty_result(input, weight, bias);

  const TensorList results =
      plait::apply(GroupNorm({input.size(1), options.eps}), {input, weight, bias});
  if (running_mean.defined()) {
    const NoGrad no_grad;
    const auto update = [&](const Tensor& running, const Tensor& batch) {
      running.copy_(lerp(widened(running), batch, options.momentum));
    };
    update(running_mean, results[1].mean(0));
    update(running_var, results[2].mean(0) * (count / (count - 1)));
  }
  return results[0];
}

Tensor local_response_norm(const Tensor& input, int64_t size, double alpha, double beta, double k) {
  PLAIT_CHECK_AS(ValueError, input.dim() >= 3,
                 "local_response_norm: expected an input with 3 or more dimensions, but got {}",
                 input.shape());
  PLAIT_CHECK(size > 0, "local_response_norm: expected a positive size, but got {}", size);
  check_floating("local_response_norm", input.dtype());
  const Tensor values = widened(input);
  const int64_t channels = input.size(1);
  const int64_t before = std::min(size / 2, channels);
  const int64_t after = std::min((size - 1) / 2, channels);
  const auto padding = [&](int64_t length) {
    Dims shape = input.shape();
    shape[1] = length;
    return zeros(shape, values.options());
  };
  const Tensor squares = cat({padding(before), square(values), padding(after)}, 1);
  Tensor total = squares.narrow(1, 0, channels);
  for (int64_t shift = 1; shift <= before + after; ++shift) {
    total = total + squares.narrow(1, shift, channels);
  }
  const Tensor base = add(k, total, alpha / static_cast<double>(size));
  return (values / pow(base, beta)).to(input.dtype());
}

}  // namespace plait
