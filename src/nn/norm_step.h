#pragma once

// Which statistics one call of a batch or instance norm layer uses, in both APIs.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "plait/tensor.h"

namespace plait::nn {

/// A layer's settings as they are now, which in Python may differ from those it was made with.
struct NormSettings {
  bool training = false;
  bool track_running_stats = false;
  std::optional<double> momentum{};
};

void check_norm_rank(std::string_view layer, int64_t min_rank, int64_t max_rank, int64_t rank);

struct BatchNormStep {
  /// Whether the op gets the running statistics, to read or to update.
  bool passes_running_stats = false;
  bool uses_batch_stats = false;
  double momentum = 0;
  /// Whether `num_batches_tracked` goes up by one, once the op has succeeded.
  bool counts_batch = false;
};

/// The two buffers may be undefined.
BatchNormStep plan_batch_norm(const NormSettings& settings, const Tensor& running_mean,
                              const Tensor& num_batches_tracked);

struct InstanceNormStep {
  bool has_batch = false;
  bool uses_input_stats = false;
  double momentum = 0;
  /// Says that the channels are not `num_features`, if no weight makes that an error.
  std::string warning{};
};

/// The input has `sample_rank` dimensions, or a batch dimension before those.
InstanceNormStep plan_instance_norm(const NormSettings& settings, std::string_view layer,
                                    int64_t sample_rank, const Dims& input_shape,
                                    int64_t num_features, bool affine);

}  // namespace plait::nn
