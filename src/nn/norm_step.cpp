#include "nn/norm_step.h"

#include "core/check.h"

namespace plait::nn {

void check_norm_rank(std::string_view layer, int64_t min_rank, int64_t max_rank, int64_t rank) {
  if (rank >= min_rank && rank <= max_rank) return;
  std::string expected = fmt::format("{}D", min_rank);
  for (int64_t next = min_rank + 1; next <= max_rank; ++next) {
    expected += fmt::format(" or {}D", next);
  }
  fail<ValueError>("{}: expected {} input, but got {}D input", layer, expected, rank);
}

BatchNormStep plan_batch_norm(const NormSettings& settings, const Tensor& running_mean,
                              const Tensor& num_batches_tracked) {
  BatchNormStep step;
  step.passes_running_stats =
      running_mean.defined() && (!settings.training || settings.track_running_stats);
  step.uses_batch_stats = settings.training || !step.passes_running_stats;
  step.counts_batch =
      settings.training && step.passes_running_stats && num_batches_tracked.defined();
  step.momentum = settings.momentum.value_or(0);
  if (step.counts_batch && !settings.momentum) {
    step.momentum = 1 / (num_batches_tracked.item<double>() + 1);
  }
  return step;
}

InstanceNormStep plan_instance_norm(const NormSettings& settings, std::string_view layer,
                                    int64_t sample_rank, const Dims& input_shape,
                                    int64_t num_features, bool affine) {
  check_norm_rank(layer, sample_rank, sample_rank + 1, input_shape.rank());
  InstanceNormStep step = {.has_batch = input_shape.rank() > sample_rank,
                           .uses_input_stats = settings.training || !settings.track_running_stats,
                           .momentum = settings.momentum.value_or(0)};
  if (input_shape[step.has_batch ? 1 : 0] != num_features) {
    step.warning = fmt::format("{}: expected num_features={} channels, but got shape {}", layer,
                               num_features, input_shape);
    PLAIT_CHECK_AS(ValueError, !affine, "{}", step.warning);
  }
  return step;
}

}  // namespace plait::nn
