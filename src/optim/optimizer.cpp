#include "plait/optim/optimizer.h"

#include <algorithm>
#include <utility>

#include "core/check.h"
#include "nn/zero_grad.h"
#include "optim/adaptive_rules.h"
#include "optim/lbfgs.h"
#include "optim/restoring.h"
#include "optim/rules.h"
#include "optim/specialized_rules.h"
#include "plait/grad_mode.h"

namespace plait::optim {
namespace {

auto find_entry(auto& entries, const Checkpoint::Key& key) {
  return std::ranges::find(entries, key, &Checkpoint::Dict::value_type::first);
}

/// The entries of a saved group that are neither its parameters nor among `options`.
Checkpoint::Dict entries_beside(const Checkpoint& saved, const Checkpoint::Dict& options) {
  Checkpoint::Dict entries = saved.entries();
  std::erase_if(entries, [&](const auto& entry) {
    return entry.first == Checkpoint::Key("params") ||
           find_entry(options, entry.first) != options.end();
  });
  return entries;
}

std::vector<Tensor> restored_state(const Checkpoint& saved, std::span<const char* const> names,
                                   const Tensor& param) {
  std::vector<Tensor> state = read_state(names, param, entries_of(saved));
  for (size_t i = 0; i < names.size(); ++i) {
    if (state[i].defined()) state[i] = copy_state(param, state[i], is_number_state(names[i]));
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

Checkpoint Optimizer::group_entry(size_t /*group*/, const char* /*key*/) const { return {}; }

void Optimizer::set_group_entry(size_t /*group*/, const char* key, const Checkpoint& /*value*/) {
  fail<NotImplementedError>("Optimizer: cannot set {}, since set_group_entry is not overridden",
                            key);
}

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
  check_params<Options>(params);
  std::vector<Tensor> present;
  for (const auto& group : groups_) std::ranges::copy(group.params, std::back_inserter(present));
  const bool has_duplicates = check_new_group(present, params);
  PLAIT_CHECK_AS(ValueError, !has_duplicates, "{}: expected each parameter once, but got one twice",
                 Rule::kName);
  state_.resize(present.size() + params.size(), std::vector<Tensor>(Rule::kStateNames.size()));
  other_entries_.emplace_back();
  groups_.push_back({std::move(params), options});
  lifeline_.cut();
}

template <typename Options>
void BasicOptimizer<Options>::check_group(size_t group) const {
  PLAIT_CHECK_AS(IndexError, group < groups_.size(), "{}: expected a group below {}, but got {}",
                 UpdateRule<Options>::kName, groups_.size(), group);
}

template <typename Options>
Options& BasicOptimizer<Options>::options(size_t group) {
  check_group(group);
  return groups_[group].options;
}

template <typename Options>
Checkpoint BasicOptimizer<Options>::group_entry(size_t group, const char* key) const {
  check_group(group);
  const Checkpoint::Dict options = write_options(groups_[group].options);
  for (const Checkpoint::Dict* entries : {&options, &other_entries_[group]}) {
    if (const auto entry = find_entry(*entries, key); entry != entries->end()) return entry->second;
  }
  return {};
}

template <typename Options>
void BasicOptimizer<Options>::set_group_entry(size_t group, const char* key,
                                              const Checkpoint& value) {
  using Rule = UpdateRule<Options>;
  interrupt_trace("changes an optimizer's options");
  bool is_option = false;
  Rule::each_option(options(group), [&](std::string_view name, auto& option) {
    if (name != key) return;
    Field{key, &option}.set(Rule::kName, value);
    is_option = true;
  });
  if (is_option) return;
  Checkpoint::Dict& entries = other_entries_[group];
  if (const auto entry = find_entry(entries, key); entry != entries.end()) {
    entry->second = value;
  } else {
    entries.emplace_back(key, value);
  }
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

template <>
void BasicOptimizer<LBFGSOptions>::step() {
  fail<TypeError>("LBFGS: expected a closure for step, but got none");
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
    Checkpoint::Dict entries = write_options(group.options);
    std::ranges::copy(other_entries_[groups.size()], std::back_inserter(entries));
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
  std::vector<int64_t> sizes;
  std::vector<int64_t> saved_sizes;
  for (const auto& group : groups_) sizes.push_back(std::ssize(group.params));
  for (const Checkpoint& saved : saved_groups) {
    saved_sizes.push_back(std::ssize(saved.at("params").items()));
  }
  check_group_sizes(sizes, saved_sizes);
  std::vector<Options> options;
  std::vector<Checkpoint::Dict> other_entries;
  std::vector<std::vector<Tensor>> tensors;
  for (const Checkpoint& saved : saved_groups) {
    const ParamGroup<Options>& group = groups_[options.size()];
    // As in Python, an entry that the saved group lacks stays.
    Checkpoint::Dict others = entries_beside(saved, write_options(group.options));
    std::ranges::copy(entries_beside(other_entries_[options.size()], others),
                      std::back_inserter(others));
    other_entries.push_back(std::move(others));
    options.push_back(read_options(entries_of(saved), group.options));
    const Checkpoint::List& numbers = saved.at("params").items();
    for (size_t i = 0; i < numbers.size(); ++i) {
      const int64_t key = numbers[i].as<int64_t>();
      tensors.push_back(
          saved_state.contains(key)
              ? restored_state(saved_state.at(key), Rule::kStateNames, group.params[i])
              : std::vector<Tensor>(Rule::kStateNames.size()));
    }
  }
  for (size_t i = 0; i < options.size(); ++i) groups_[i].options = options[i];
  other_entries_ = std::move(other_entries);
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
template class BasicOptimizer<ASGDOptions>;
template class BasicOptimizer<RpropOptions>;
template class BasicOptimizer<AdafactorOptions>;
template class BasicOptimizer<MuonOptions>;
template class BasicOptimizer<SparseAdamOptions>;
template class BasicOptimizer<LBFGSOptions>;

}  // namespace plait::optim
