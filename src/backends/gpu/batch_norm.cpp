#include "ops/attributes/batch_norm.h"
#include "backends/gpu/kernels.h"
#include "core/copy.h"

namespace plait::gpu {
namespace {

Expr in(int index) { return Expr::input(index); }

/// weight / sqrt(variance + eps), along the channels of `image`.
TensorView channel_scales(Context& context, const TensorView& image, const TensorView& variance,
                          const TensorView& weight, double eps) {
  static const Program& scale = program_of(in(1) / sqrt(in(0) + in(2)));
  const TensorView scales = context.scratch(variance.shape, compute_dtype(image.dtype));
  context.map(scale, scales.dtype, {variance, {weight, 1}, {eps}}, scales);
  return along_channels(scales, image.rank());
}

void statistics(Context& context, const BatchNormStatisticsAttributes& /*attributes*/,
                ViewSpan inputs, ViewSpan outputs) {
  static const Program& deviation = program_of((in(0) - in(1)) * (in(0) - in(1)));
  static const Program& quotient = program_of(in(0) / in(1));
  const TensorView& x = inputs[0];
  const Scalar count = x.numel() / x.shape[1];
  const TensorView mean = along_channels(outputs[0], x.rank());
  const TensorView variance = along_channels(outputs[1], x.rank());
  context.reduce(identity_program(), Reducer::Sum, mean.dtype, x.shape, {x}, mean);
  context.map(quotient, mean.dtype, {mean, count}, mean);
  context.reduce(deviation, Reducer::Sum, mean.dtype, x.shape, {x, mean}, variance);
  context.map(quotient, mean.dtype, {variance, count}, variance);
}

void normalize(Context& context, const BatchNormAttributes& attributes, ViewSpan inputs,
               ViewSpan outputs) {
  static const Program& affine = program_of(fma(in(0) - in(1), in(2), in(3)));
  const TensorView& x = inputs[0];
  const TensorView scales = channel_scales(context, x, inputs[2], inputs[3], attributes.eps);
  context.map(
      affine, scales.dtype,
      {x, along_channels(inputs[1], x.rank()), scales, {along_channels(inputs[4], x.rank()), 0}},
      outputs[0]);
}

void gradient_sums(Context& context, const BatchNormGradientSumsAttributes& attributes,
                   ViewSpan inputs, ViewSpan outputs) {
  static const Program& weighted = program_of(in(0) * (in(1) - in(2)));
  static const Program& scaled = program_of(in(0) / sqrt(in(1) + in(2)));
  const TensorView& grad = inputs[0];
  const DType compute = outputs[0].dtype;
  context.reduce(weighted, Reducer::Sum, compute, grad.shape,
                 {grad, inputs[1], along_channels(inputs[2], grad.rank())},
                 along_channels(outputs[0], grad.rank()));
  context.map(scaled, compute, {outputs[0], inputs[3], {attributes.eps}}, outputs[0]);
  context.reduce(identity_program(), Reducer::Sum, compute, grad.shape, {grad},
                 along_channels(outputs[1], grad.rank()));
}

void input_gradient(Context& context, const BatchNormInputGradientAttributes& attributes,
                    ViewSpan inputs, ViewSpan outputs) {
  static const Program& gradient =
      program_of((in(0) - ((in(1) - in(2)) * in(3) + in(4)) * in(5)) * in(6));
  const TensorView& x = inputs[1];
  const TensorView slopes = channel_scales(context, x, inputs[3], inputs[5], attributes.eps);
  const TensorView scales = channel_scales(context, x, inputs[3], inputs[4], attributes.eps);
  context.map(gradient, scales.dtype,
              {inputs[0], x, along_channels(inputs[2], x.rank()), slopes,
               along_channels(inputs[6], x.rank()),
               Scalar(1 / static_cast<double>(attributes.count)), scales},
              outputs[0]);
}

const KernelRegistration<BatchNormStatisticsAttributes, statistics> kStatistics;
const KernelRegistration<BatchNormAttributes, normalize> kNormalize;
const KernelRegistration<BatchNormGradientSumsAttributes, gradient_sums> kGradientSums;
const KernelRegistration<BatchNormInputGradientAttributes, input_gradient> kInputGradient;

}  // namespace
}  // namespace plait::gpu
