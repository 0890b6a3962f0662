#include "backends/gpu/kernels.h"
#include "ops/attributes/sample_norm.h"

namespace plait::gpu {
namespace {

Expr in(int index) { return Expr::input(index); }

/// Views that broadcast to (N, groups, channels of a group, ...).
class Grouped {
 public:
  Grouped(const TensorView& x, int64_t groups) : groups_(groups), shape(image(x).shape) {}

  /// Of (N, C, ...), or with sizes of 1 among those.
  TensorView image(TensorView view) const {
    view.shape[1] /= groups_;
    view.shape.insert(view.shape.begin() + 1, groups_);
    view.strides.insert(view.strides.begin() + 1, view.strides[1] * view.shape[2]);
    return view;
  }
  /// Of (C), which may be left out.
  TensorView per_channel(const TensorView& view) const {
    return view.defined ? image(along_channels(view, shape.rank() - 1)) : view;
  }
  /// Of (N, groups), or of (N, groups, channels of a group).
  TensorView per_sample(TensorView view) const {
    view.shape.resize(shape.size(), 1);
    view.strides.resize(shape.size(), 0);
    return view;
  }

 private:
  int64_t groups_;

 public:
  const Dims shape;
};

void group_norm(Context& context, const GroupNormAttributes& attributes, ViewSpan inputs,
                ViewSpan outputs) {
  static const Program& normalized =
      program_of(fma(in(0) - in(1), in(3) / sqrt(in(2) + in(5)), in(4)));
  find_moments(context, inputs[0], outputs[1], outputs[2]);
  const Grouped grouped(inputs[0], attributes.groups);
  context.map(normalized, outputs[1].dtype,
              {grouped.image(inputs[0]),
               grouped.per_sample(outputs[1]),
               grouped.per_sample(outputs[2]),
               {grouped.per_channel(inputs[1]), 1},
               {grouped.per_channel(inputs[2]), 0},
               {attributes.eps}},
              grouped.image(outputs[0]));
}

void group_norm_backward(Context& context, const GroupNormBackwardAttributes& attributes,
                         ViewSpan inputs, ViewSpan outputs) {
  static const Program& channel_sums = program_of({in(0) * (in(1) - in(2)), in(0)});
  static const Program& parameter_sums = program_of({in(0) / sqrt(in(2) + in(3)), in(1)});
  static const Program& group_means =
      program_of({in(0) * in(4) * in(5) / (in(2) + in(3)), in(1) * in(4) * in(5)});
  static const Program& gradient =
      program_of((in(0) * in(5) - fma(in(1) - in(2), in(6), in(7))) * (1 / sqrt(in(3) + in(4))));
  const DType compute = outputs[1].dtype;
  const double eps = attributes.forward.eps;
  const Grouped grouped(inputs[1], attributes.forward.groups);
  const TensorView grad = grouped.image(inputs[0]);
  const TensorView x = grouped.image(inputs[1]);
  const TensorView weight = grouped.per_channel(inputs[2]);
  const TensorView mean = grouped.per_sample(inputs[3]);
  const TensorView variance = grouped.per_sample(inputs[4]);
  const auto scratch = [&](int64_t rank) {
    return grouped.per_sample(context.scratch({x.shape.begin(), x.shape.begin() + rank}, compute));
  };
  const TensorView weighted = scratch(3);
  const TensorView plain = scratch(3);
  const TensorView slopes = scratch(2);
  const TensorView shifts = scratch(2);
  const double share = static_cast<double>(mean.numel()) / static_cast<double>(x.numel());
  context.sum(channel_sums, compute, x.shape, {grad, x, mean}, {weighted, plain});
  context.sum(parameter_sums, compute, plain.shape, {weighted, plain, variance, {eps}},
              {grouped.per_channel(outputs[1]), grouped.per_channel(outputs[2])});
  context.sum(group_means, compute, plain.shape,
              {weighted, plain, variance, {eps}, {weight, 1}, {share}}, {slopes, shifts});
  context.map(gradient, compute, {grad, x, mean, variance, {eps}, {weight, 1}, slopes, shifts},
              grouped.image(outputs[0]));
}

const KernelRegistration<GroupNormAttributes, group_norm> kGroupNorm;
const KernelRegistration<GroupNormBackwardAttributes, group_norm_backward> kGroupNormBackward;

}  // namespace
}  // namespace plait::gpu
