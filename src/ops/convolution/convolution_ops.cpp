#include "ops/convolution/convolution_ops.h"

#include <algorithm>
#include <string_view>

#include "core/dispatch.h"
#include "core/function_ref.h"
#include "core/op.h"
#include "ops/convolution/batching.h"
#include "ops/dtypes.h"
#include "ops/kernel_rule.h"
#include "ops/transform_rules.h"
#include "plait/ops/creation.h"
#include "plait/ops/matmul.h"
#include "plait/ops/reduction.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

Dims full_shape(std::string_view op, int64_t first, int64_t second, const Dims& spatial) {
  Dims shape{first, second};
  shape.append(spatial.begin(), spatial.end());
  check_shape(op, shape);
  return shape;
}

bool is_channels_last(const Tensor& weight) {
  if (weight.dim() == 3 || weight.is_contiguous()) return false;
  return weight.is_contiguous(weight.dim() == 4 ? MemoryFormat::ChannelsLast
                                                : MemoryFormat::ChannelsLast3d);
}

/// As in PyTorch, either operand can ask for channels-last strides.
ResultSpec image_result(const Tensor& image, const Tensor& weight, const Dims& shape) {
  return ResultSpec::image_like(is_channels_last(weight) ? weight : image, shape, image.dtype(),
                                Packing::Preferred);
}

/// The sum for each channel of an (N, C, ...) tensor.
Tensor channel_sums(const Tensor& image) {
  Dims dims{0};
  for (int64_t dim = 2; dim < image.dim(); ++dim) dims.push_back(dim);
  return sum(image, dims);
}

/// The views that one tap of the kernel connects. The decompositions are a product for each tap.
struct Tap {
  Tensor input;
  /// (groups, O / groups, I / groups)
  Tensor weight;
  Tensor output;
};

void for_each_tap(const ConvolutionGeometry& geometry, const Tap& whole,
                  FunctionRef<void(const Tap&)> visit, size_t d = 0) {
  if (d == geometry.rank()) {
    const Dims channels{geometry.groups, whole.weight.size(0) / geometry.groups};
    visit({whole.input, unflatten(whole.weight, 0, channels), whole.output});
    return;
  }
  const auto dim = static_cast<int64_t>(d) + 2;
  const int64_t stride = geometry.stride[d];
  for (int64_t tap = 0; tap < geometry.kernel_size[d]; ++tap) {
    const int64_t shift = tap * geometry.dilation[d] - geometry.padding[d];
    const int64_t first = std::max<int64_t>(ceil_div(-shift, stride), 0);
    const int64_t end =
        std::min(ceil_div(geometry.input_size[d] - shift, stride), geometry.output_size[d]);
    if (first >= end) continue;
    const Tap part{
        slice(whole.input, dim, first * stride + shift, (end - 1) * stride + shift + 1, stride),
        whole.weight.select(2, tap), slice(whole.output, dim, first, end)};
    for_each_tap(geometry, part, visit, d + 1);
  }
}

/// (N, C, ...) as (groups, C / groups, N * ...).
Tensor as_matrices(const Tensor& image, int64_t groups) {
  return unflatten(image.transpose(0, 1).flatten(1), 0, {groups, image.size(1) / groups});
}

void add_matrices(const Tensor& image, const Tensor& matrices) {
  const Tensor by_channel = image.transpose(0, 1);
  by_channel.add_(matrices.reshape(by_channel.shape()));
}

Tensor accumulator(const ResultSpec& result, Device device) {
  return zeros(result.layout.shape, {.dtype = compute_dtype(result.dtype), .device = device});
}

class WeightGradient final
    : public StructuredOp<WeightGradient, ConvolutionWeightGradientAttributes> {
 public:
  using StructuredOp::StructuredOp;

  ResultSpecs infer(TensorSpan inputs) const override {
    const ConvolutionGeometry& geometry = attributes.geometry;
    const DType dtype = inputs[0].dtype();
    const Dims shape = full_shape(name(), inputs[1].size(1), inputs[0].size(1) / geometry.groups,
                                  geometry.kernel_size);
    ResultSpecs results{
        {attributes.channels_last ? Layout::channels_last(shape) : Layout::contiguous(shape),
         dtype}};
    if (attributes.with_bias) results.push_back(ResultSpec::contiguous(shape[0], dtype));
    return results;
  }

  TensorList decompose(TensorSpan inputs) const override {
    const int64_t groups = attributes.geometry.groups;
    const Tensor result = accumulator(infer(inputs)[0], inputs[0].device());
    for_each_tap(attributes.geometry, {widened(inputs[0]), result, widened(inputs[1])},
                 [&](const Tap& tap) {
                   tap.weight.add_(matmul(as_matrices(tap.output, groups),
                                          as_matrices(tap.input, groups).transpose(1, 2)));
                 });
    TensorList results{result.to(inputs[0].dtype())};
    if (attributes.with_bias) results.push_back(channel_sums(inputs[1]));
    return results;
  }

  Gradient gradient() const override { return Gradient::Defined; }

  void save(SaveRequest& request) const override {
    if (request.needs(0)) request.save_input(1);
    if (request.needs(1)) request.save_input(0);
  }

  TensorList backward(const BackwardContext& context) const override {
    const ConvolutionGeometry& geometry = attributes.geometry;
    const Tensor weight = context.grad(0);
    TensorList grads(2, Tensor());
    if (context.needs(0)) grads[0] = convolution_data_gradient(geometry, context.input(1), weight);
    if (context.needs(1)) {
      const bool has_bias = attributes.with_bias && context.has_grad(1);
      grads[1] =
          convolution(geometry, context.input(0), weight, has_bias ? context.grad(1) : Tensor());
    }
    return grads;
  }

  TensorList jvp(const Tangents& tangents) const override {
    TensorList found = tangents.bilinear(WeightGradient({attributes.geometry}));
    if (attributes.with_bias && tangents.of(1).defined())
      found.push_back(channel_sums(tangents.of(1)));
    return found;
  }

  TensorList vmap(const Batch& batch) const override {
    const ConvolutionGeometry& geometry = attributes.geometry;
    const Dims& weight = batch.results[0].layout.shape;
    if (is_worth_a_call(geometry, batch.inputs[0].size(-weight.rank()), weight)) {
      return batch.one_by_one(*this);
    }
    if (suits_patches(geometry, weight)) {
      return weight_gradients_from_patches(geometry, batch, attributes.with_bias);
    }
    WeightGradient all = *this;
    all.attributes.geometry.groups *= batch.size;
    TensorList grads =
        plait::apply(all, {samples_as_groups(batch, 0), samples_as_groups(batch, 1)});
    for (size_t i = 0; i < grads.size(); ++i) grads[i] = batch.unmerged(grads[i], i);
    return grads;
  }
};

/// An op of an image and a weight, whose gradient it lays out as the weight is.
template <typename Derived, typename Attributes>
class WeightedOp : public StructuredOp<Derived, Attributes> {
 public:
  WeightedOp(const ConvolutionGeometry& geometry, const Tensor& weight)
      : StructuredOp<Derived, Attributes>({geometry}), channels_last_(is_channels_last(weight)) {}

  BlockedUse blocked_use() const final { return BlockedUse::Image; }
  Gradient gradient() const final { return Gradient::Defined; }

  void save(SaveRequest& request) const final {
    if (request.needs(0)) request.save_input(1);
    if (request.needs(1)) request.save_input(0);
  }

  TensorList jvp(const Tangents& tangents) const final { return tangents.bilinear(*this, 1); }

  TensorList vmap(const Batch& batch) const final {
    if (batch.batches_only({0})) return batch.through_merged(*this, {0});
    const Dims& shape = batch.inputs[1].shape();
    const Dims weight(shape.end() - batch.rank(1), shape.end());
    if (is_worth_a_call(geometry(), batch.results[0].layout.shape[0], weight)) {
      return batch.one_by_one(*this);
    }
    auto all = static_cast<const Derived&>(*this);
    all.attributes.geometry.groups *= batch.size;
    TensorList operands{samples_as_groups(batch, 0)};
    for (size_t i = 1; i < batch.inputs.size(); ++i) operands.push_back(batch.merged(i));
    return {groups_as_samples(plait::apply(all, operands)[0], batch.size)};
  }

 protected:
  const ConvolutionGeometry& geometry() const { return this->attributes.geometry; }

  TensorList weight_gradient(const Tensor& input, const Tensor& grad_output, bool with_bias) const {
    return plait::apply(WeightGradient({geometry(), with_bias, channels_last_}),
                        {input, grad_output});
  }

 private:
  bool channels_last_;
};

class Convolution final : public WeightedOp<Convolution, ConvolutionAttributes> {
 public:
  using WeightedOp::WeightedOp;

  ResultSpecs infer(TensorSpan inputs) const override {
    return {image_result(
        inputs[0], inputs[1],
        full_shape(name(), inputs[0].size(0), inputs[1].size(0), geometry().output_size))};
  }

  TensorList decompose(TensorSpan inputs) const override {
    const Tensor result = accumulator(infer(inputs)[0], inputs[0].device());
    for_each_tap(geometry(), {widened(inputs[0]), widened(inputs[1]), result}, [&](const Tap& tap) {
      add_matrices(tap.output, matmul(tap.weight, as_matrices(tap.input, geometry().groups)));
    });
    if (inputs[2].defined()) result.transpose(1, -1).add_(widened(inputs[2]));
    return {result.to(inputs[0].dtype())};
  }

  TensorList backward(const BackwardContext& context) const override {
    const Tensor grad = context.grad();
    TensorList grads(3, Tensor());
    if (context.needs(0)) grads[0] = convolution_data_gradient(geometry(), grad, context.input(1));
    if (context.needs(1)) {
      const bool with_bias = context.needs(2) && context.input_shape(1).product() > 0;
      std::ranges::move(weight_gradient(context.input(0), grad, with_bias), grads.begin() + 1);
    }
    if (context.needs(2) && !grads[2].defined()) grads[2] = channel_sums(grad);
    return grads;
  }
};

class DataGradient final : public WeightedOp<DataGradient, ConvolutionDataGradientAttributes> {
 public:
  using WeightedOp::WeightedOp;

  ResultSpecs infer(TensorSpan inputs) const override {
    const int64_t channels = inputs[1].size(1) * geometry().groups;
    return {image_result(inputs[0], inputs[1],
                         full_shape(name(), inputs[0].size(0), channels, geometry().input_size))};
  }

  TensorList decompose(TensorSpan inputs) const override {
    const Tensor result = accumulator(infer(inputs)[0], inputs[0].device());
    for_each_tap(geometry(), {result, widened(inputs[1]), widened(inputs[0])}, [&](const Tap& tap) {
      add_matrices(tap.input,
                   matmul(tap.weight.transpose(1, 2), as_matrices(tap.output, geometry().groups)));
    });
    return {result.to(inputs[0].dtype())};
  }

  TensorList backward(const BackwardContext& context) const override {
    const Tensor grad = context.grad();
    TensorList grads(2, Tensor());
    if (context.needs(0)) grads[0] = convolution(geometry(), grad, context.input(1));
    if (context.needs(1)) grads[1] = weight_gradient(grad, context.input(0), false).front();
    return grads;
  }
};

/// Checks the geometry and the first input, which has the spatial sizes `image`.
const Tensor& check_image(const ConvolutionGeometry& geometry, const Dims& image,
                          const Operands& given) {
  const Tensor& input = given.any(0, 3, 5);
  given.expect(
      input.dtype() != DType::Bool && geometry.groups > 0 && input.size(1) % geometry.groups == 0,
      "channels of numbers that the groups divide");
  for (const Dims* list : {&geometry.input_size, &geometry.kernel_size, &geometry.output_size,
                           &geometry.stride, &geometry.padding, &geometry.dilation}) {
    given.expect(list->rank() == input.dim() - 2 && std::ranges::min(*list) >= 0,
                 "a geometry with no negative number, for each spatial dimension");
  }
  given.shaped(0, full_shape("convolution", input.size(0), input.size(1), image), input.dtype());
  for (size_t d = 0; d < geometry.rank(); ++d) {
    const auto is_modest = [](int64_t a, int64_t b) {
      return static_cast<double>(a) * static_cast<double>(b) < 0x1p60;
    };
    const int64_t stride = geometry.stride[d];
    const int64_t dilation = geometry.dilation[d];
    const int64_t before = geometry.padding[d];
    given.expect(std::min({geometry.kernel_size[d], stride, dilation}) > 0 &&
                     is_modest(geometry.kernel_size[d], dilation) && is_modest(before, 2) &&
                     is_modest(geometry.output_size[d] - 1, stride) &&
                     is_modest(geometry.input_size[d], 1) &&
                     (input.size(0) == 0 || geometry.output_size[d] > 0) &&
                     (input.size(0) == 0 || geometry.input_size[d] > 0) &&
                     geometry.padding_after(d) > -std::max(stride, dilation) &&
                     geometry.padding_after(d) <= std::max(before + 1, geometry.span(d)),
                 "a kernel, stride, padding and dilation that give the output's size");
  }
  return input;
}

/// The second input, which is a weight with these channels.
const Tensor& check_weight(const ConvolutionGeometry& geometry, int64_t outputs, int64_t inputs,
                           const Operands& given) {
  given.shaped(1, full_shape("convolution", outputs, inputs, geometry.kernel_size),
               given.any(0).dtype());
  given.expect(outputs % geometry.groups == 0 && inputs < INT64_MAX / geometry.groups,
               "channels that the groups divide");
  return given.any(1);
}

const KernelRule kForward(+[](const ConvolutionAttributes& forward, const Operands& given) {
  const ConvolutionGeometry& geometry = forward.geometry;
  const Tensor& input = check_image(geometry, geometry.input_size, given);
  const int64_t outputs = given.length(1, 0);
  given.shaped_if_given(2, outputs, input.dtype());
  return Convolution(geometry,
                     check_weight(geometry, outputs, input.size(1) / geometry.groups, given));
});

const KernelRule kData(+[](const ConvolutionDataGradientAttributes& data, const Operands& given) {
  const ConvolutionGeometry& geometry = data.geometry;
  const Tensor& grad = check_image(geometry, geometry.output_size, given);
  return DataGradient(geometry, check_weight(geometry, grad.size(1), given.length(1, 1), given));
});

const KernelRule kWeight(+[](const ConvolutionWeightGradientAttributes& weight,
                             const Operands& given) {
  const ConvolutionGeometry& geometry = weight.geometry;
  const Tensor& input = check_image(geometry, geometry.input_size, given);
  const int64_t outputs = given.length(1, 1);
  given.shaped(1, full_shape("convolution", input.size(0), outputs, geometry.output_size),
               input.dtype());
  given.expect(outputs % geometry.groups == 0, "channels that the groups divide");
  return WeightGradient(weight);
});

}  // namespace

Tensor convolution(const ConvolutionGeometry& geometry, const Tensor& input, const Tensor& weight,
                   const Tensor& bias) {
  return apply_one(Convolution(geometry, weight), {input, weight, bias});
}

Tensor convolution_data_gradient(const ConvolutionGeometry& geometry, const Tensor& grad_output,
                                 const Tensor& weight) {
  return apply_one(DataGradient(geometry, weight), {grad_output, weight});
}

}  // namespace plait
