#include "distributed/averager.h"

#include <algorithm>

#include "autograd/engine.h"
#include "core/tracer.h"
#include "distributed/communicate.h"
#include "plait/grad_mode.h"
#include "plait/ops/creation.h"

namespace plait::distributed {

Averager::Averager(DataParallelOptions options) : options_(std::move(options)) {
  options_.group = group_for_gradients("DistributedDataParallel", options_.group);
}

std::shared_ptr<Averager> Averager::of(const Tensor& parameter, const Group& group) {
  auto averager = std::dynamic_pointer_cast<Averager>(parameter.impl().history.listener.lock());
  return averager && averager->options_.group.state()->members == group.state()->members ? averager
                                                                                         : nullptr;
}

void Averager::track(const std::vector<Tensor>& parameters, const std::vector<Tensor>& buffers) {
  for (const Tensor& parameter : parameters) parameter.impl().history.listener = weak_from_this();
  parameters_ = parameters;
  if (options_.broadcast_buffers) buffers_ = buffers;
}

bool Averager::has_lost_its_job() const {
  const std::shared_ptr<GroupState> group = options_.group.state();
  return !group->is_dry && group->world.expired();
}

void Averager::on_accumulated(const Tensor& leaf) {
  if (!syncs || options_.group.size() == 1 || has_lost_its_job()) return;
  if (!pass_) {
    pass_ = begin_pass();
    autograd::after_backward([self = shared_from_this()](bool has_succeeded) {
      Pass pass = std::exchange(self->pass_, std::nullopt).value();
      if (has_succeeded) self->end_pass(pass, true);
    });
  }
  auto& [buckets, bucket_of, started, divisor, leader] = *pass_;
  const auto found = bucket_of.find(&leaf.impl());
  if (found == bucket_of.end()) return;
  buckets[found->second].note_ready(leaf);
  // All ranks start the buckets in one order, whichever gradients they find first.
  const NoGrad no_grad;
  for (; started < buckets.size() && buckets[started].is_ready(); ++started) {
    buckets[started].start(options_.group, divisor);
  }
}

// Gradients mostly come from the last parameter to the first. The first bucket is small, so that
// the network has work early.
Averager::Pass Averager::begin_pass() {
  constexpr int64_t kFirstBytes = int64_t{1} << 20;
  release_all();
  Pass pass{.divisor = options_.group.size()};
  const std::optional<std::vector<int>> working = seat.announce();
  if (working) pass.leader = working->front();
  if (working && !divides_by_all) pass.divisor = static_cast<int>(working->size());
  // A rank that is done could not release a gradient, and a graph's run would not withhold it.
  const bool may_withhold = !working && active_tracer() == nullptr;
  std::vector<Bucket>& buckets = pass.buckets;
  for (auto parameter = parameters_.rbegin(); parameter != parameters_.rend(); ++parameter) {
    touch_in_trace(*parameter);
    if (!parameter->requires_grad()) continue;
    const int64_t most = options_.bucket_bytes;
    if (buckets.empty() ||
        !buckets.back().takes(*parameter,
                              buckets.size() == 1 ? std::min(kFirstBytes, most) : most)) {
      buckets.emplace_back(*parameter);
    }
    const auto owner = may_withhold ? owners_.find(&parameter->impl()) : owners_.end();
    buckets.back().add(*parameter, owner == owners_.end() ? kEveryRank : owner->second.second);
    pass.bucket_of[&parameter->impl()] = buckets.size() - 1;
  }
  return pass;
}

void Averager::end_pass(Pass& pass, bool contributes) {
  if (pass.buckets.empty()) return;
  const NoGrad no_grad;
  const Group& group = options_.group;
  for (Bucket& bucket : pass.buckets) bucket.start(group, pass.divisor, contributes);
  broadcast_data(buffers_, group, pass.leader);
  for (Bucket& bucket : pass.buckets) {
    for (const Bucket::Average& average : bucket.finish(group.state()->is_dry, contributes)) {
      average.parameter.set_grad(average.owner == kEveryRank ? average.values : Tensor());
      if (average.owner != kEveryRank) withheld_.emplace(&average.parameter.impl(), average);
    }
  }
}

void Averager::set_owner(const Tensor& parameter, int owner) {
  owners_[&parameter.impl()] = {parameter, owner};
}

void Averager::hand_to_owner(const Tensor& parameter, int owner) {
  const auto found = withheld_.find(&parameter.impl());
  if (found == withheld_.end() || found->second.owner != owner) return;
  const Tensor values = withheld_.extract(found).mapped().values;
  parameter.set_grad(values.defined() ? values
                                      : new_zeros(parameter, {}).expand(parameter.shape()));
}

void Averager::release(const Tensor& leaf) {
  if (!withheld_.empty() && withheld_.contains(&leaf.impl())) release_all();
}

void Averager::release_all() {
  if (withheld_.empty()) return;
  interrupt_trace("uses gradients that wait for their optimizer's step");
  const auto withheld = std::exchange(withheld_, {});
  if (has_lost_its_job()) return;
  const NoGrad no_grad;
  std::vector<Tensor> parameters;
  std::vector<Tensor> gradients;
  std::vector<int> owners;
  for (const Tensor& parameter : parameters_) {
    const auto found = withheld.find(&parameter.impl());
    if (found == withheld.end()) continue;
    const Tensor& values = found->second.values;
    parameters.push_back(parameter);
    gradients.push_back(values.defined() ? values : empty_like(parameter));
    owners.push_back(found->second.owner);
  }
  share_from_owners("gradient_gather", gradients, owners, options_.group);
  for (size_t i = 0; i < parameters.size(); ++i) parameters[i].set_grad(gradients[i]);
}

void Averager::stand_in() {
  Pass pass = begin_pass();
  end_pass(pass, false);
}

void Averager::adopt_last_model(bool is_last) const {
  const Group& group = options_.group;
  if (!group.state()->is_connected()) return;
  const Eagerly value_is_read;
  const Tensor last = full({}, is_last ? group.rank() : 0, {DType::Int64, Device()});
  all_reduce(last, ReduceOp::Max, group).wait();
  broadcast_data(parameters_, group, last.item<int>());
  broadcast_data(buffers_, group, last.item<int>());
}

}  // namespace plait::distributed
