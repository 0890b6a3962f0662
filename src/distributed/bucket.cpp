#include "distributed/bucket.h"

#include <utility>

#include "autograd/engine.h"
#include "core/check.h"
#include "core/tensor_impl.h"
#include "distributed/communicate.h"
#include "plait/ops/creation.h"

namespace plait::distributed {

void Bucket::add(const Tensor& parameter, int owner) {
  averages_.push_back({parameter, owner});
  bytes_ += parameter.numel() * itemsize(dtype_);
}

void Bucket::note_ready(const Tensor& parameter) {
  PLAIT_CHECK(!work_,
              "DistributedDataParallel: a parameter of shape {} got a further gradient after its "
              "first was sent; use checkpoint(..., use_reentrant=False)",
              parameter.shape());
  ++ready_;
  is_held_ = is_held_ || autograd::is_in_nested_pass();
}

void Bucket::start(const Group& group, int divisor, bool contributes) {
  if (work_) return;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  std::vector<int> owners;
  std::vector<float> has_gradient;
  for (auto& [parameter, owner, values] : averages_) {
    const Tensor grad = contributes ? parameter.grad() : Tensor();
    has_gradient.push_back(grad.defined() ? 1 : 0);
    inputs.push_back(grad.defined() ? grad : zeros_like(parameter));
    if (contributes && (owner == kEveryRank || owner == group.rank())) {
      const bool is_writable = !inputs.back().impl().layout.repeats_elements();
      values = is_writable ? inputs.back() : empty_like(parameter);
    }
    outputs.push_back(values);
    owners.push_back(owner);
  }
  inputs.push_back(tensor(has_gradient, {dtype_, inputs[0].device()}));
  outputs.push_back(usage_ = empty_like(inputs.back()));
  owners.push_back(kEveryRank);
  work_ = reduce_to_owners("gradient_average", outputs, inputs, owners, divisor, group);
}

std::vector<Bucket::Average> Bucket::finish(bool is_dry, bool contributes) {
  work_.value().wait();
  std::vector<Average> used;
  for (int64_t i = 0; contributes && i < std::ssize(averages_); ++i) {
    // Only a rank that lacks a gradient has to look, so that other steps can be graphs.
    if (averages_[i].parameter.grad().defined() || (!is_dry && usage_[i].item<float>() > 0)) {
      used.push_back(std::move(averages_[i]));
    }
  }
  return used;
}

}  // namespace plait::distributed
