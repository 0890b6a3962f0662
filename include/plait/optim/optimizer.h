#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "plait/lifeline.h"
#include "plait/serialize.h"
#include "plait/tensor.h"

namespace plait::optim {

/// The entries of an optimizer's parameter groups, under the keys of its state dict. Schedulers
/// work through these.
class ParamGroups {
 public:
  virtual ~ParamGroups() = default;

  virtual size_t group_count() const = 0;
  /// None if the group has no such entry.
  virtual Checkpoint group_entry(size_t group, const char* key) const = 0;
  /// Sets an option, or adds an entry of a scheduler's, such as "initial_lr".
  virtual void set_group_entry(size_t group, const char* key, const Checkpoint& value) = 0;
};

/// Updates parameters from their gradients.
class Optimizer : public ParamGroups {
 public:
  /// Updates every parameter that has a gradient.
  virtual void step() = 0;
  /// Drops the parameters' gradients, or fills them with zeros.
  virtual void zero_grad(bool set_to_none = true) = 0;

  /// The state and the options, in the structure that Python's optimizers use.
  virtual Checkpoint state_dict() const = 0;
  /// Takes on a copy of the state and the options. A refused load changes nothing.
  virtual void load_state_dict(const Checkpoint& state) = 0;

  // An optimizer of your own overrides these only if it is to take a scheduler.
  size_t group_count() const override { return 0; }
  Checkpoint group_entry(size_t group, const char* key) const override;
  void set_group_entry(size_t group, const char* key, const Checkpoint& value) override;
};

template <typename Options>
struct ParamGroup {
  std::vector<Tensor> params;
  Options options;
};

/// An optimizer with one of the library's rules, which the type of its options selects.
template <typename Options>
class BasicOptimizer : public Optimizer {
 public:
  explicit BasicOptimizer(std::vector<Tensor> params, const Options& options = {});

  /// Adds parameters that have options of their own.
  void add_param_group(std::vector<Tensor> params, const Options& options);

  const std::vector<ParamGroup<Options>>& param_groups() const { return groups_; }
  /// A group's options, which may be changed between steps: `optimizer.options().lr = 0.01`.
  Options& options(size_t group = 0);

  void step() override;
  void zero_grad(bool set_to_none = true) override;
  Checkpoint state_dict() const override;
  void load_state_dict(const Checkpoint& state) override;

  size_t group_count() const override { return groups_.size(); }
  Checkpoint group_entry(size_t group, const char* key) const override;
  void set_group_entry(size_t group, const char* key, const Checkpoint& value) override;

 private:
  void check_group(size_t group) const;

  std::vector<ParamGroup<Options>> groups_;
  /// What each group holds beside its parameters and options.
  std::vector<Checkpoint::Dict> other_entries_;
  /// The state tensors of each parameter, through all groups in order.
  std::vector<std::vector<Tensor>> state_;
  Lifeline lifeline_;
};

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
  bool maximize = false;
};

struct AdamOptions {
  double lr = 1e-3;
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 0;
  bool amsgrad = false;
  bool maximize = false;
  /// Shrinks the parameters, instead of adding to their gradients.
  bool decoupled_weight_decay = false;
};

/// Adam with decoupled weight decay.
struct AdamWOptions {
  double lr = 1e-3;
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 1e-2;
  bool amsgrad = false;
  bool maximize = false;
};

/// `optim::SGD optimizer(model.parameters(), {.lr = 0.01, .momentum = 0.9});`
using SGD = BasicOptimizer<SGDOptions>;
using Adam = BasicOptimizer<AdamOptions>;
using AdamW = BasicOptimizer<AdamWOptions>;

extern template class BasicOptimizer<SGDOptions>;
extern template class BasicOptimizer<AdamOptions>;
extern template class BasicOptimizer<AdamWOptions>;

}  // namespace plait::optim
