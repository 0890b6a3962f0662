#pragma once

// The norms over channels. They are made on the CPU in the default dtype; see `Module::to`.

#include <cstdint>
#include <optional>
#include <string_view>

#include "plait/nn/module.h"

namespace plait::nn {

/// The state of batch norm and instance norm. A tensor that an option leaves out is undefined.
class TrackingNorm : public Layer {
 public:
  Tensor& weight;
  Tensor& bias;
  Tensor& running_mean;
  Tensor& running_var;
  Tensor& num_batches_tracked;

 protected:
  TrackingNorm(int64_t num_features, bool affine, bool has_bias, bool track_running_stats);

 private:
  bool is_optional_state(std::string_view name) const override;
};

struct BatchNormOptions {
  double eps = 1e-5;
  /// A batch's share in the running statistics. Without one, they average all batches.
  std::optional<double> momentum = 0.1;
  /// Whether there are a weight and, with `bias`, a bias.
  bool affine = true;
  /// Without running statistics, evaluation too normalizes by the batch's.
  bool track_running_stats = true;
  bool bias = true;
};

/// Normalizes each channel of (N, C, ...). BatchNorm1d also takes (N, C).
template <int kSpatialDims>
class BatchNorm : public TrackingNorm {
 public:
  explicit BatchNorm(int64_t num_features, const BatchNormOptions& options = {});
  Tensor forward(const Tensor& input) override;

 private:
  BatchNormOptions options_;
};

using BatchNorm1d = BatchNorm<1>;
using BatchNorm2d = BatchNorm<2>;
using BatchNorm3d = BatchNorm<3>;

struct InstanceNormOptions {
  double eps = 1e-5;
  /// A batch's share in the running statistics.
  double momentum = 0.1;
  /// Whether there are a weight and, with `bias`, a bias.
  bool affine = false;
  /// Whether evaluation normalizes by running statistics, and not by each sample's.
  bool track_running_stats = false;
  bool bias = true;
};

/// Normalizes each channel of each sample of (N, C, ...) or (C, ...).
template <int kSpatialDims>
class InstanceNorm : public TrackingNorm {
 public:
  explicit InstanceNorm(int64_t num_features, const InstanceNormOptions& options = {});
  Tensor forward(const Tensor& input) override;

 private:
  int64_t num_features_;
  InstanceNormOptions options_;
};

using InstanceNorm1d = InstanceNorm<1>;
using InstanceNorm2d = InstanceNorm<2>;
using InstanceNorm3d = InstanceNorm<3>;

struct GroupNormOptions {
  double eps = 1e-5;
  /// Whether there are a weight and, with `bias`, a bias.
  bool affine = true;
  bool bias = true;
};

/// Normalizes each of `num_groups` runs of channels, in each sample of (N, C, ...).
class GroupNorm : public Layer {
 public:
  GroupNorm(int64_t num_groups, int64_t num_channels, const GroupNormOptions& options = {});
  Tensor forward(const Tensor& input) override;

  Tensor& weight;
  Tensor& bias;

 private:
  int64_t num_groups_;
  double eps_;
};

}  // namespace plait::nn
