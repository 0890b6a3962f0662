#include "plait/nn/normalization.h"

#include <array>

#include "nn/norm_step.h"
#include "nn/parameters.h"
#include "plait/ops/batch_norm.h"
#include "plait/ops/creation.h"
#include "plait/ops/sample_norm.h"

namespace plait::nn {

TrackingNorm::TrackingNorm(int64_t num_features, bool affine, bool has_bias,
                           bool track_running_stats)
    : weight(register_parameter("weight", affine ? ones(num_features) : Tensor())),
      bias(register_parameter("bias", affine && has_bias ? zeros(num_features) : Tensor())),
      running_mean(register_buffer("running_mean", {})),
      running_var(register_buffer("running_var", {})),
      num_batches_tracked(register_buffer("num_batches_tracked", {})) {
  if (track_running_stats) {
    running_mean = zeros(num_features);
    running_var = ones(num_features);
    num_batches_tracked = zeros({}, {.dtype = DType::Int64});
  }
}

bool TrackingNorm::is_optional_state(std::string_view name) const {
  return name == "num_batches_tracked";
}

template <int kSpatialDims>
BatchNorm<kSpatialDims>::BatchNorm(int64_t num_features, const BatchNormOptions& options)
    : TrackingNorm(num_features, options.affine, options.bias, options.track_running_stats),
      options_(options) {}

template <int kSpatialDims>
Tensor BatchNorm<kSpatialDims>::forward(const Tensor& input) {
  constexpr std::array kNames = {"BatchNorm1d", "BatchNorm2d", "BatchNorm3d"};
  check_norm_rank(kNames[kSpatialDims - 1], kSpatialDims == 1 ? 2 : kSpatialDims + 2,
                  kSpatialDims + 2, input.dim());
  const BatchNormStep step =
      plan_batch_norm({training(), options_.track_running_stats, options_.momentum}, running_mean,
                      num_batches_tracked);
  Tensor output = batch_norm(
      input, step.passes_running_stats ? running_mean : Tensor(),
      step.passes_running_stats ? running_var : Tensor(), weight, bias,
      {.training = step.uses_batch_stats, .momentum = step.momentum, .eps = options_.eps});
  if (step.counts_batch) num_batches_tracked.add_(1);
  return output;
}

template <int kSpatialDims>
InstanceNorm<kSpatialDims>::InstanceNorm(int64_t num_features, const InstanceNormOptions& options)
    : TrackingNorm(num_features, options.affine, options.bias, options.track_running_stats),
      num_features_(num_features),
      options_(options) {}

template <int kSpatialDims>
Tensor InstanceNorm<kSpatialDims>::forward(const Tensor& input) {
  constexpr std::array kNames = {"InstanceNorm1d", "InstanceNorm2d", "InstanceNorm3d"};
  const InstanceNormStep step = plan_instance_norm(
      {training(), options_.track_running_stats, options_.momentum}, kNames[kSpatialDims - 1],
      kSpatialDims + 1, input.shape(), num_features_, options_.affine);
  const Tensor output = instance_norm(
      step.has_batch ? input : input.unsqueeze(0), running_mean, running_var, weight, bias,
      {.use_input_stats = step.uses_input_stats, .momentum = step.momentum, .eps = options_.eps});
  return step.has_batch ? output : output.squeeze(0);
}

GroupNorm::GroupNorm(int64_t num_groups, int64_t num_channels, const GroupNormOptions& options)
    : weight(register_parameter("weight", options.affine ? ones(num_channels) : Tensor())),
      bias(register_parameter("bias",
                              options.affine && options.bias ? zeros(num_channels) : Tensor())),
      num_groups_(num_groups),
      eps_(options.eps) {
  check_group_norm(num_groups, num_channels);
}

Tensor GroupNorm::forward(const Tensor& input) {
  return group_norm(input, num_groups_, weight, bias, eps_);
}

template class BatchNorm<1>;
template class BatchNorm<2>;
template class BatchNorm<3>;
template class InstanceNorm<1>;
template class InstanceNorm<2>;
template class InstanceNorm<3>;

}  // namespace plait::nn
