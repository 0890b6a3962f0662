#include "plait/optim/optimizer.h"

#include <set>
#include <utility>

#include "core/check.h"
#include "nn/zero_grad.h"
#include "optim/adaptive_rules.h"
#include "optim/rules.h"
#include "plait/grad_mode.h"
#include "plait/ops/creation.h"

namespace plait::optim {
namespace {

using Betas = std::array<double, 2>;

Checkpoint to_checkpoint(double option) { return option; }
Checkpoint to_checkpoint(bool option) { return option; }
Checkpoint to_checkpoint(const Betas& option) { return Checkpoint::Tuple{{option[0], option[1]}}; }

/// Python writes numbers as the user gave them.
double number(const Checkpoint& saved) {
  if (saved.is<Tensor>()) return saved.as<Tensor>().item<double>();
  return saved.is<int64_t>() ? static_cast<double>(saved.as<int64_t>()) : saved.as<double>();
}

void read(const Checkpoint& saved, double& option) { option = number(saved); }
void read(const Checkpoint& saved, bool& option) { option = saved.as<bool>(); }
void read(const Checkpoint& saved, Betas& option) {
  const Checkpoint::List& items = saved.items();
  PLAIT_CHECK_AS(ValueError, items.size() == 2, "load_state_dict: expected 2 betas, but got {}",
                 items.size());
  option = {number(items[0]), number(items[1])};
}

/// Copies of the state tensors of one parameter.
std::vector<Tensor> read_state(const Checkpoint& saved, std::span<const char* const> names,
                               const Tensor& param) {
  std::vector<Tensor> state(names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    if (!saved.contains(names[i]) || saved.at(names[i]).is<Checkpoint::None>()) continue;
    const Checkpoint& value = saved.at(names[i]);
    if (is_number_state(names[i])) {
      state[i] = full({}, number(value), {.dtype = DType::Float32});
      continue;
    }
    const auto& source = value.as<Tensor>();
    PLAIT_CHECK_AS(ValueError, source.shape() == param.shape(),
                   "load_state_dict: expected {} of shape {}, but got {}", names[i], param.shape(),
                   source.shape());
    state[i] = empty_like(param).copy_(source.detach());
  }
  return state;
}

Checkpoint::Dict write_state(const std::vector<Tensor>& state, std::span<const char* const> names) {
  Checkpoint::Dict entries;
  for (size_t i = 0; i < names.size(); ++i) {
    if (state[i].defined()) entries.emplace_back(names[i], state[i]);
  }
  return entries;
}

}  // namespace

template <typename Options>
BasicOptimizer<Options>::BasicOptimizer(std::vector<Tensor> params, const Options& options) {
  PLAIT_CHECK_AS(ValueError, !params.empty(), "{}: expected parameters, but got none",
                 UpdateRule<Options>::kName);
  add_param_group(std::move(params), options);
}

template <typename Options>
void BasicOptimizer<Options>::add_param_group(std::vector<Tensor> params, const Options& options) {
  using Rule = UpdateRule<Options>;
  Rule::check(options);
  std::set<const TensorImpl*> seen;
  for (const auto& group : groups_) {
    for (const Tensor& param : group.params) seen.insert(&param.impl());
  }
  for (const Tensor& param : params) {
    PLAIT_CHECK_AS(ValueError, param.is_leaf(), "{}: cannot optimize a tensor that is not a leaf",
                   Rule::kName);
    PLAIT_CHECK_AS(ValueError, seen.insert(&param.impl()).second,
                   "{}: expected each parameter once, but got one of shape {} twice", Rule::kName,
                   param.shape());
  }
  state_.resize(seen.size(), std::vector<Tensor>(Rule::kStateNames.size()));
  groups_.push_back({std::move(params), options});
  lifeline_.cut();
}

template <typename Options>
Options& BasicOptimizer<Options>::options(size_t group) {
  PLAIT_CHECK_AS(IndexError, group < groups_.size(), "{}: expected a group below {}, but got {}",
                 UpdateRule<Options>::kName, groups_.size(), group);
  return groups_[group].options;
}

template <typename Options>
void BasicOptimizer<Options>::step() {
  const NoGrad no_grad;
  auto state = state_.begin();
  for (const auto& group : groups_) {
    const LiveOptions live(group.options, [&] {
      return [alive = std::weak_ptr(lifeline_.token()), options = &group.options] {
        return alive.expired() ? std::nullopt : std::optional(*options);
      };
    });
    for (const Tensor& param : group.params) {
      const Tensor grad = param.grad();
      if (grad.defined()) UpdateRule<Options>::update(param, grad, *state, group.options, live);
      ++state;
    }
  }
}

template <typename Options>
void BasicOptimizer<Options>::zero_grad(bool set_to_none) {
  for (const auto& group : groups_) nn::zero_gradients(group.params, set_to_none);
}

template <typename Options>
Checkpoint BasicOptimizer<Options>::state_dict() const {
  using Rule = UpdateRule<Options>;
  Checkpoint::Dict state;
  for (size_t i = 0; i < state_.size(); ++i) {
    Checkpoint::Dict entries = write_state(state_[i], Rule::kStateNames);
    if (!entries.empty()) state.emplace_back(static_cast<int64_t>(i), std::move(entries));
  }
  Checkpoint::List groups;
  int64_t next = 0;
  for (const auto& group : groups_) {
    Checkpoint::Dict entries;
    Rule::each_option(group.options, [&](const char* key, const auto& option) {
      entries.emplace_back(key, to_checkpoint(option));
    });
    Checkpoint::List numbers(group.params.size());
    for (Checkpoint& entry : numbers) entry = next++;
    entries.emplace_back("params", std::move(numbers));
    groups.emplace_back(std::move(entries));
  }
  return Checkpoint::Dict{{"state", std::move(state)}, {"param_groups", std::move(groups)}};
}

template <typename Options>
void BasicOptimizer<Options>::load_state_dict(const Checkpoint& state) {
  using Rule = UpdateRule<Options>;
  const Checkpoint& saved_state = state.at("state");
  const Checkpoint::List& saved_groups = state.at("param_groups").items();
  PLAIT_CHECK_AS(ValueError, saved_groups.size() == groups_.size(),
                 "load_state_dict: expected {} parameter groups, but got {}", groups_.size(),
                 saved_groups.size());
  std::vector<Options> options;
  std::vector<std::vector<Tensor>> tensors;
  for (const Checkpoint& saved : saved_groups) {
    const ParamGroup<Options>& group = groups_[options.size()];
    Rule::each_option(options.emplace_back(group.options), [&](const char* key, auto& option) {
      if (saved.contains(key)) read(saved.at(key), option);
    });
    Rule::check(options.back());
    const Checkpoint::List& numbers = saved.at("params").items();
    PLAIT_CHECK_AS(ValueError, numbers.size() == group.params.size(),
                   "load_state_dict: expected a group of {} parameters, but got {}",
                   group.params.size(), numbers.size());
    for (size_t i = 0; i < numbers.size(); ++i) {
      const int64_t key = numbers[i].as<int64_t>();
      tensors.push_back(saved_state.contains(key)
                            ? read_state(saved_state.at(key), Rule::kStateNames, group.params[i])
                            : std::vector<Tensor>(Rule::kStateNames.size()));
    }
  }
  for (size_t i = 0; i < options.size(); ++i) groups_[i].options = options[i];
  state_ = std::move(tensors);
  lifeline_.cut();
}

template class BasicOptimizer<SGDOptions>;
template class BasicOptimizer<AdamOptions>;
template class BasicOptimizer<AdamWOptions>;
template class BasicOptimizer<RMSpropOptions>;
template class BasicOptimizer<AdagradOptions>;
template class BasicOptimizer<AdadeltaOptions>;
template class BasicOptimizer<AdamaxOptions>;
template class BasicOptimizer<NAdamOptions>;
template class BasicOptimizer<RAdamOptions>;

}  // namespace plait::optim
