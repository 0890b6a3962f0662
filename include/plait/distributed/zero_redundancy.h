#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "plait/distributed/join.h"
#include "plait/optim/optimizer.h"

namespace plait::distributed {

struct ShardOptions {
  Group group{};
  /// Whether DataParallel sends a gradient only to its parameter's owner. Reading or setting a
  /// `grad` before the step is then a collective, and the step zeroes the gradients.
  bool overlap_with_ddp = false;
};

/// Gives each parameter an owner, which alone updates it. It serves any optimizer that treats its
/// parameters one by one, and skips those without a gradient.
class OptimizerShards {
 public:
  explicit OptimizerShards(const ShardOptions& options = {});

  /// All of the group must add the same. Earlier ones keep their owners.
  void add(const std::vector<Tensor>& parameters);
  /// Also true for a tensor that was never added.
  bool owns(const Tensor& parameter) const;

  /// Calls `update` while only this rank's parameters have gradients, and then gives all ranks the
  /// new values. Within a Join, `share_options` comes first if some ranks are done. It is given
  /// the others, whose options count.
  void step(const std::function<void()>& update,
            const std::function<void(const std::vector<int>& working)>& share_options);

  /// A rank that is done stands in by calling `step`.
  void take_seat(Join::Seat seat) { seat_ = std::move(seat); }

 private:
  /// Returns whether any DataParallel averages the parameters.
  bool tell_owners() const;
  void claim_gradients() const;
  /// Replaces the gradients that this rank is to use by those of a working rank, if it is done.
  void pass_gradients(const std::vector<int>& working, std::vector<Tensor>& gradients) const;

  ShardOptions options_;
  std::vector<Tensor> parameters_;
  std::vector<int> owners_;
  std::unordered_map<const TensorImpl*, int> owner_of_;
  /// For each rank, the elements that it owns.
  std::vector<int64_t> loads_;
  Join::Seat seat_;
};

/// An optimizer whose state and step are shared out among ranks, which must have equal gradients.
///
///     ZeroRedundancyOptimizer optimizer(optim::Adam(model.parameters(), {.lr = 1e-3}));
class ZeroRedundancyOptimizer final : public optim::Optimizer {
 public:
  /// `parameters` are those of `optimizer`, in the order of its state dict.
  ZeroRedundancyOptimizer(std::unique_ptr<optim::Optimizer> optimizer,
                          std::vector<Tensor> parameters, const ShardOptions& options = {});
  template <typename Options>
  explicit ZeroRedundancyOptimizer(optim::BasicOptimizer<Options> optimizer,
                                   const ShardOptions& options = {})
      : group_(options.group), shards_(options) {
    for (const auto& group : optimizer.param_groups()) {
      parameters_.insert(parameters_.end(), group.params.begin(), group.params.end());
    }
    adopt(std::make_unique<optim::BasicOptimizer<Options>>(std::move(optimizer)));
  }

  void step() override;
  void zero_grad(bool set_to_none = true) override { optimizer_->zero_grad(set_to_none); }

  /// A collective, after which `state_dict` works on rank `to` until the next step.
  void consolidate_state_dict(int to = 0);
  /// That of the plain optimizer, with nothing of the ranks in it.
  Checkpoint state_dict() const override;
  /// Each rank is given the whole, and keeps its part.
  void load_state_dict(const Checkpoint& state) override;

  /// It must stay where it is until the Join has finished. From then on, a step throws if the
  /// ranks' learning rates differ, as they do unless each rank's scheduler has caught up.
  void take_part(Join& join);

  size_t group_count() const override { return optimizer_->group_count(); }
  Checkpoint group_entry(size_t group, const char* key) const override {
    return optimizer_->group_entry(group, key);
  }
  void set_group_entry(size_t group, const char* key, const Checkpoint& value) override {
    optimizer_->set_group_entry(group, key, value);
  }

 private:
  void adopt(std::unique_ptr<optim::Optimizer> optimizer);
  void share_options(const std::vector<int>& working);
  void check_rates() const;

  Group group_;
  OptimizerShards shards_;
  std::vector<Tensor> parameters_;
  std::unique_ptr<optim::Optimizer> optimizer_;
  /// The other ranks' state.
  std::optional<Checkpoint::Dict> consolidated_;
  bool has_left_a_join_ = false;
};

}  // namespace plait::distributed
