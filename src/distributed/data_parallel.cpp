#include "plait/distributed/data_parallel.h"

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <utility>

#include "autograd/engine.h"
#include "core/tensor_impl.h"
#include "core/tracer.h"
#include "distributed/communicate.h"
#include "plait/grad_mode.h"
#include "plait/ops/creation.h"

namespace plait::distributed {
namespace {

using Tensors = std::vector<Tensor>;

/// Buckets leave at times that depend on the rank, so they cannot share the order of the group's
/// other collectives.
Group group_for_gradients(const Group& group) {
  const std::shared_ptr<GroupState> state = joined("DistributedDataParallel", group);
  if (state->size() == 1) return group;
  if (!state->for_gradients) {
    agree("DistributedDataParallel", "", group);
    state->for_gradients = subgroup(*state, state->members).state();
  }
  return Group(state->for_gradients);
}

/// Parameters of one dtype, whose gradients travel together.
class Bucket {
 public:
  explicit Bucket(const Tensor& first) : dtype_(first.dtype()) {}

  bool takes(const Tensor& parameter, int64_t most_bytes) const {
    return parameter.dtype() == dtype_ && bytes_ < most_bytes;
  }
  void add(const Tensor& parameter) {
    parameters_.push_back(parameter);
    bytes_ += parameter.numel() * itemsize(dtype_);
  }

  /// Nested passes may reach a parameter again, so after one of those the bucket waits for the end.
  void note_ready(const Tensor& parameter) {
    PLAIT_CHECK(!work_,
                "DistributedDataParallel: a parameter of shape {} got a further gradient after its "
                "first was sent; use checkpoint(..., use_reentrant=False)",
                parameter.shape());
    ++ready_;
    is_held_ = is_held_ || autograd::is_in_nested_pass();
  }
  bool is_ready() const { return !is_held_ && ready_ == parameters_.size(); }

  void start(const Group& group) {
    if (work_) return;
    Tensors inputs;
    std::vector<float> has_gradient;
    for (const Tensor& parameter : parameters_) {
      const Tensor grad = parameter.grad();
      has_gradient.push_back(grad.defined() ? 1 : 0);
      inputs.push_back(grad.defined() ? grad : zeros_like(parameter));
      const bool is_writable = !inputs.back().impl().layout.repeats_elements();
      outputs_.push_back(is_writable ? inputs.back() : empty_like(parameter));
    }
    inputs.push_back(tensor(has_gradient, {dtype_, parameters_[0].device()}));
    outputs_.push_back(empty_like(inputs.back()));
    work_ = all_reduce_together("gradient_average", outputs_, inputs, ReduceOp::Average, group);
  }

  void finish(bool is_dry) {
    work_.value().wait();
    for (size_t i = 0; i < parameters_.size(); ++i) {
      const Tensor& parameter = parameters_[i];
      // Only a rank that lacks a gradient has to look, so that other steps can be graphs.
      if (parameter.grad().defined() ||
          (!is_dry && outputs_.back()[static_cast<int64_t>(i)].item<float>() > 0)) {
        parameter.set_grad(outputs_[i]);
      }
    }
  }

 private:
  DType dtype_;
  int64_t bytes_ = 0;
  Tensors parameters_;
  size_t ready_ = 0;
  bool is_held_ = false;
  Tensors outputs_;
  std::optional<Work> work_;
};

}  // namespace

class DataParallel::Reducer final : public GradientListener,
                                    public std::enable_shared_from_this<Reducer> {
 public:
  explicit Reducer(DataParallelOptions options) : options_(std::move(options)) {
    options_.group = group_for_gradients(options_.group);
  }

  void track(const Tensors& parameters, const Tensors& buffers) {
    for (const Tensor& parameter : parameters) parameter.impl().history.listener = weak_from_this();
    parameters_ = parameters;
    if (options_.broadcast_buffers) buffers_ = buffers;
  }

  /// A wrapper that awaits the garbage collector must not stop its module from training alone.
  bool has_lost_its_job() const {
    const std::shared_ptr<GroupState> group = options_.group.state();
    return !group->is_dry && group->world.expired();
  }

  bool syncs() const { return syncs_; }
  void set_syncs(bool value) { syncs_ = value; }

  void on_accumulated(const Tensor& leaf) override {
    if (!syncs() || options_.group.size() == 1 || has_lost_its_job()) return;
    if (buckets_.empty()) begin_pass();
    const auto found = bucket_of_.find(&leaf.impl());
    if (found == bucket_of_.end()) return;
    buckets_[found->second].note_ready(leaf);
    // All ranks start the buckets in one order, whichever gradients they find first.
    const NoGrad no_grad;
    for (; started_ < buckets_.size() && buckets_[started_].is_ready(); ++started_) {
      buckets_[started_].start(options_.group);
    }
  }

 private:
  /// Gradients mostly come from the last parameter to the first. The first bucket is small, so that
  /// the network has work early.
  void begin_pass() {
    constexpr int64_t kFirstBytes = int64_t{1} << 20;
    started_ = 0;
    bucket_of_.clear();
    for (auto parameter = parameters_.rbegin(); parameter != parameters_.rend(); ++parameter) {
      touch_in_trace(*parameter);
      if (!parameter->requires_grad()) continue;
      const int64_t most = options_.bucket_bytes;
      if (buckets_.empty() ||
          !buckets_.back().takes(*parameter,
                                 buckets_.size() == 1 ? std::min(kFirstBytes, most) : most)) {
        buckets_.emplace_back(*parameter);
      }
      buckets_.back().add(*parameter);
      bucket_of_[&parameter->impl()] = buckets_.size() - 1;
    }
    if (buckets_.empty()) return;
    autograd::after_backward([self = shared_from_this()](bool has_succeeded) {
      std::vector<Bucket> buckets = std::exchange(self->buckets_, {});
      if (has_succeeded) self->end_pass(buckets);
    });
  }

  void end_pass(std::vector<Bucket>& buckets) const {
    const NoGrad no_grad;
    for (Bucket& bucket : buckets) bucket.start(options_.group);
    broadcast_data(buffers_, options_.group);
    for (Bucket& bucket : buckets) bucket.finish(options_.group.state()->is_dry);
  }

  DataParallelOptions options_;
  Tensors parameters_;
  Tensors buffers_;
  bool syncs_ = true;

  /// Those of the backward pass under way.
  std::vector<Bucket> buckets_;
  std::unordered_map<const TensorImpl*, size_t> bucket_of_;
  size_t started_ = 0;
};

DataParallel::DataParallel(const Tensors& parameters, const Tensors& buffers,
                           const DataParallelOptions& options)
    : reducer_(std::make_shared<Reducer>(options)) {
  PLAIT_CHECK_AS(ValueError, options.bucket_bytes >= 0,
                 "DistributedDataParallel: expected buckets of at least 0 bytes, but got {}",
                 options.bucket_bytes);
  if (joined("DistributedDataParallel", options.group)->size() > 1 && options.init_sync) {
    broadcast_data(parameters, options.group);
    if (options.broadcast_buffers) broadcast_data(buffers, options.group);
  }
  track(parameters, buffers);
}

void DataParallel::track(const Tensors& parameters, const Tensors& buffers) {
  PLAIT_CHECK(!reducer_->has_lost_its_job() || !is_grad_enabled(),
              "DistributedDataParallel: its process group was destroyed; call its module, or wrap "
              "that again");
  reducer_->track(parameters, buffers);
}

void DataParallel::set_syncs(bool syncs) { reducer_->set_syncs(syncs); }
bool DataParallel::syncs() const { return reducer_->syncs(); }

}  // namespace plait::distributed
