#include <algorithm>
#include <numeric>

#include "core/check.h"
#include "core/deferral.h"
#include "distributed/averager.h"
#include "distributed/communicate.h"
#include "plait/distributed/zero_redundancy.h"
#include "plait/grad_mode.h"
#include "plait/ops/creation.h"

namespace plait::distributed {
namespace {

using Tensors = std::vector<Tensor>;

constexpr std::string_view kName = "ZeroRedundancyOptimizer";

void set_gradients(const Tensors& parameters, const Tensors& gradients) {
  for (size_t i = 0; i < parameters.size(); ++i) parameters[i].set_grad(gradients[i]);
}

}  // namespace

OptimizerShards::OptimizerShards(const ShardOptions& options)
    : options_{Group(joined(kName, options.group)), options.overlap_with_ddp},
      loads_(options.group.size()) {}

void OptimizerShards::add(const Tensors& parameters) {
  // The largest go first, each to the rank that has least. A frozen one has no state to count.
  Tensors by_size = parameters;
  std::ranges::stable_sort(by_size, std::greater(), &Tensor::numel);
  std::vector<int64_t> frozen_loads(loads_.size());
  for (const Tensor& parameter : by_size) {
    std::vector<int64_t>& loads = parameter.requires_grad() ? loads_ : frozen_loads;
    const auto owner = static_cast<int>(std::ranges::min_element(loads) - loads.begin());
    if (!owner_of_.emplace(&parameter.impl(), owner).second) continue;
    loads[owner] += parameter.numel();
    parameters_.push_back(parameter);
    owners_.push_back(owner);
  }
  if (options_.overlap_with_ddp) tell_owners();
}

bool OptimizerShards::owns(const Tensor& parameter) const {
  const auto found = owner_of_.find(&parameter.impl());
  return found == owner_of_.end() || found->second == options_.group.rank();
}

bool OptimizerShards::tell_owners() const {
  bool is_averaged = false;
  for (size_t i = 0; i < parameters_.size(); ++i) {
    if (const auto averager = Averager::of(parameters_[i], options_.group)) {
      averager->set_owner(parameters_[i], owners_[i]);
      is_averaged = true;
    }
  }
  return is_averaged;
}

void OptimizerShards::claim_gradients() const {
  PLAIT_CHECK(
      tell_owners(),
      "{}: overlap_with_ddp expects parameters that a DistributedDataParallel averages over "
      "the same ranks, but got none",
      kName);
  for (size_t i = 0; i < parameters_.size(); ++i) {
    if (const auto averager = Averager::of(parameters_[i], options_.group)) {
      averager->hand_to_owner(parameters_[i], owners_[i]);
    }
  }
}

void OptimizerShards::pass_gradients(const std::vector<int>& working, Tensors& gradients) const {
  // The averages themselves would not do, since the program may have clipped or unscaled them.
  const Group& group = options_.group;
  const int source = working[0];
  const Eagerly values_are_read;
  std::vector<int64_t> flags;
  for (const Tensor& gradient : gradients) flags.push_back(gradient.defined() ? 1 : 0);
  const Tensor has_gradient = tensor(flags, {DType::Int64, Device()});
  broadcast(has_gradient, source, group).wait();
  Tensors passed;
  for (size_t i = 0; i < parameters_.size(); ++i) {
    if (std::ranges::binary_search(working, owners_[i])) continue;
    Tensor gradient;
    if (has_gradient[static_cast<int64_t>(i)].item<int64_t>() != 0) {
      gradient = group.rank() == source ? gradients[i] : empty_like(parameters_[i]);
      passed.push_back(gradient);
    }
    if (owners_[i] == group.rank()) gradients[i] = gradient;
  }
  share_from_owners("gradient_gather", passed, std::vector(passed.size(), source), group);
}

void OptimizerShards::step(const std::function<void()>& update,
                           const std::function<void(const std::vector<int>&)>& share_options) {
  const Group& group = options_.group;
  joined(kName, group);
  const std::optional<std::vector<int>> working = seat_.announce();
  if (options_.overlap_with_ddp) claim_gradients();
  Tensors before;
  for (const Tensor& parameter : parameters_) before.push_back(parameter.grad());
  Tensors used = before;
  if (working && std::ssize(*working) < group.size()) {
    share_options(*working);
    pass_gradients(*working, used);
  }
  Tensors changing;
  std::vector<int> owners;
  for (size_t i = 0; i < parameters_.size(); ++i) {
    if (owners_[i] != group.rank()) used[i] = Tensor();
    if (!parameters_[i].requires_grad() && !before[i].defined()) continue;
    changing.push_back(parameters_[i]);
    owners.push_back(owners_[i]);
  }
  // With `overlap_with_ddp`, only the owner may have the values, and the ranks must not differ.
  // Zeros stay, since `zero_grad(false)` keeps a parameter stepping even when it is unused.
  for (size_t i = 0; options_.overlap_with_ddp && i < before.size(); ++i) {
    if (before[i].defined()) before[i] = zeros_like(parameters_[i]);
  }
  set_gradients(parameters_, used);
  try {
    update();
  } catch (...) {
    set_gradients(parameters_, before);
    throw;
  }
  set_gradients(parameters_, before);
  share_from_owners("parameter_gather", changing, owners, group);
}

}  // namespace plait::distributed
