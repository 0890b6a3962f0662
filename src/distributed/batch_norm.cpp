#include "distributed/batch_norm.h"

#include <algorithm>
#include <utility>

#include "core/dispatch.h"
#include "core/split.h"
#include "distributed/communicate.h"
#include "distributed/spatial/split_array.h"
#include "distributed/spatial/tiling.h"
#include "ops/normalization/batch_norm_parts.h"
#include "plait/distributed/data_parallel.h"
#include "plait/grad_mode.h"
#include "plait/ops/creation.h"
#include "plait/ops/join.h"
#include "plait/ops/pointwise.h"

namespace plait::distributed {

TensorList pooled_statistics(const Tensor& input, const Group& group) {
  const NoGrad no_grad;
  const int64_t channels = input.size(1);
  const TensorOptions wide{DType::Float64, input.device()};
  const TensorList own =
      input.numel() > 0 ? channel_statistics(input) : TensorList(2, zeros(channels, wide));
  const Tensor own_count = full(1, input.numel() / std::max<int64_t>(channels, 1), wide);
  // Sums of squares could be all-reduced, but would lose the digits of a small variance.
  const Tensor all = stack_of_ranks(cat({own[0], own[1], own_count}), group);
  const Tensor means = all.narrow(1, 0, channels);
  const Tensor counts = all.narrow(1, 2 * channels, 1);
  const Tensor count = counts.sum();
  const Tensor shares = counts / count;
  const Tensor mean = (means * shares).sum(0);
  const Tensor variance =
      ((all.narrow(1, channels, channels) + square(means - mean)) * shares).sum(0);
  const DType dtype = compute_dtype(input.dtype());
  return {mean.to(dtype), variance.to(dtype), count};
}

Tensor sync_batch_norm(const Tensor& input, const Tensor& running_mean, const Tensor& running_var,
                       const Tensor& weight, const Tensor& bias, const BatchNormOptions& options,
                       const Group& group) {
  // A split tensor is the whole batch already.
  if (const std::shared_ptr<const Tiling> tiling = options.training ? tiling_of(input) : nullptr) {
    const std::vector<int> ranks = joined("batch_norm", group)->members;
    PLAIT_CHECK(std::ranges::includes(tiling->grid->group.ranks(), ranks),
                "SyncBatchNorm: expected a group within the mesh of its split input, but got one "
                "of {}; use one Mesh with a `data` axis, and plain BatchNorm",
                name_ranks(ranks));
  }
  if (!options.training || is_split_tensor(input) || joined("batch_norm", group)->size() == 1) {
    return batch_norm(input, running_mean, running_var, weight, bias, options);
  }
  const SharedBatch shared{[&](const Tensor& values) { return pooled_statistics(values, group); },
                           [among = Group(group.state())](const TensorList& sums) {
                             const std::vector totals = {empty_like(sums[0]), empty_like(sums[1])};
                             all_reduce_together("batch_norm_backward", totals, {sums[0], sums[1]},
                                                 ReduceOp::Sum, among)
                                 .wait();
                             return TensorList{totals[0], totals[1]};
                           }};
  return shared_batch_norm(input, running_mean, running_var, weight, bias, options, shared);
}

}  // namespace plait::distributed
