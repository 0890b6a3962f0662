#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "plait/distributed/group.h"
#include "plait/distributed/join.h"
#include "plait/nn/module.h"
#include "plait/ops/batch_norm.h"

namespace plait::distributed {

class Averager;

struct DataParallelOptions {
  Group group{};
  /// Gradients travel in buckets of about this size, while the backward pass goes on.
  int64_t bucket_bytes = int64_t{25} << 20;
  /// Whether each backward pass also gives every rank the buffers of rank 0.
  bool broadcast_buffers = true;
  /// Whether the constructor gives every rank the parameters and buffers of rank 0.
  bool init_sync = true;
};

/// While it lives, every backward pass that reaches the parameters ends with their gradients
/// averaged over the group. A rank that has not used a parameter counts as zero, and one that no
/// rank has used gets no gradient.
class DataParallel {
 public:
  DataParallel(const std::vector<Tensor>& parameters, const std::vector<Tensor>& buffers,
               const DataParallelOptions& options = {});
  explicit DataParallel(const nn::Module& module, const DataParallelOptions& options = {})
      : DataParallel(module.parameters(), module.buffers(), options) {}

  /// Follows these tensors from now on.
  void track(const std::vector<Tensor>& parameters, const std::vector<Tensor>& buffers);

  /// While this is off, gradients only accumulate on each rank.
  void set_syncs(bool syncs);
  bool syncs() const;

  /// Until the Join finishes, a rank that is done counts as zero, or not at all. Then every rank
  /// gets the parameters and buffers of one of the last.
  void take_part(Join& join, bool divide_by_initial_world_size = true);

  /// For plait's own use.
  Averager& averager() const { return *averager_; }

 private:
  std::shared_ptr<Averager> averager_;
};

/// `batch_norm` with the statistics of the whole group's batches, which may differ in size. The
/// gradients of weight and bias are this rank's share, for DataParallel to average.
Tensor sync_batch_norm(const Tensor& input, const Tensor& running_mean, const Tensor& running_var,
                       const Tensor& weight, const Tensor& bias, const BatchNormOptions& options,
                       const Group& group = {});

}  // namespace plait::distributed
