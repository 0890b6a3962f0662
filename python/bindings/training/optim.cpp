// Runs the update rules on the dicts that Python's optimizers keep.

#include <algorithm>
#include <array>
#include <span>
#include <string_view>

#include "binder.h"
#include "held_object.h"
#include "nn/zero_grad.h"
#include "optim/adaptive_rules.h"
#include "optim/lbfgs.h"
#include "optim/restoring.h"
#include "optim/specialized_rules.h"
#include "plait/grad_mode.h"
#include "training/settings.h"

namespace plait::python {
namespace {

using optim::UpdateRule;

Tensor tensor_of(nb::handle object, const char* name) {
  const Tensor* tensor = as_tensor(object);
  PLAIT_CHECK_AS(TypeError, tensor != nullptr, "optimizer: expected a Tensor in '{}', but got {}",
                 name, type_of(object));
  return *tensor;
}

template <typename Options>
Options options_of(nb::handle group) {
  // An option that is a tensor is read anew for each run of a graph, like any other.
  const TracePause pause;
  return optim::read_options<Options>(items_of(group));
}

/// `states` maps each parameter to a dict of its state tensors.
template <typename Options>
void step_group(nb::handle group, const Options& options, nb::handle states) {
  using Rule = UpdateRule<Options>;
  constexpr size_t kSize = Rule::kStateNames.size();
  const optim::LiveOptions live(options, [&] {
    return [held = HeldObject(group)] { return std::optional(options_of<Options>(held.get())); };
  });
  std::array<nb::object, kSize> keys;
  for (size_t i = 0; i < kSize; ++i) keys[i] = nb::str(Rule::kStateNames[i]);

  // A copy, since other threads may edit the list while a kernel runs.
  for (const nb::handle object : nb::tuple(nb::object(group["params"]))) {
    const Tensor param = tensor_of(object, "params");
    const Tensor grad = param.grad();
    if (!grad.defined()) continue;

    std::array<Tensor, kSize> state;
    if (const nb::object found = states.attr("get")(object); !found.is_none()) {
      const auto entries = nb::cast<nb::dict>(found);
      for (size_t i = 0; i < kSize; ++i) {
        const nb::object value = entries.get(keys[i], nb::none());
        if (!value.is_none()) state[i] = tensor_of(value, Rule::kStateNames[i]);
      }
    }
    const std::array<Tensor, kSize> before = state;
    Rule::update(param, grad, state, options, live);
    for (size_t i = 0; i < kSize; ++i) {
      if (!state[i].is_same(before[i])) states[object][keys[i]] = state[i];
    }
  }
}

/// A group that is refused stops the step before any parameter has moved.
template <typename Options>
void step(nb::handle param_groups, nb::handle states) {
  const nb::tuple groups(param_groups);
  std::vector<Options> options;
  for (const nb::handle group : groups) options.push_back(options_of<Options>(group));
  const NoGrad no_grad;
  for (size_t i = 0; i < options.size(); ++i) step_group(groups[i], options[i], states);
}

template <>
void step<optim::LBFGSOptions>(nb::handle /*param_groups*/, nb::handle /*states*/) {
  fail<TypeError>("LBFGS: expected a closure for step, but got none");
}

Tensors params_of(nb::handle group) {
  Tensors params;
  for (const nb::handle object : nb::tuple(nb::object(group["params"]))) {
    params.push_back(tensor_of(object, "params"));
  }
  return params;
}

/// `entries` is the state of the group's first parameter. Returns the closure's first result.
nb::object step_lbfgs(nb::handle group, nb::handle entries, nb::handle closure) {
  const auto options = options_of<optim::LBFGSOptions>(group);
  const Tensors params = params_of(group);
  optim::LBFGSState state = optim::LBFGSState::read(params, items_of(entries));
  const auto store = [&] { entries.attr("update")(to_setting(state.write())); };
  nb::object first;
  try {
    optim::run_lbfgs(params, options, state, [&] {
      const nb::object loss = call_back(closure, nb::tuple());
      if (!first.is_valid()) first = loss;
      return optim::number_of("LBFGS", "the closure's result", from_setting(loss));
    });
  } catch (const std::exception&) {
    store();
    throw;
  }
  store();
  return first;
}

/// An update rule, for Python.
struct Rule {
  std::string_view name;
  Checkpoint::Dict defaults;
  std::span<const char* const> state_names;
  void (*check_group)(nb::handle group, bool is_new);
  void (*check_params)(std::span<const Tensor> params);
  void (*step)(nb::handle param_groups, nb::handle states);

  template <typename Options, typename Stepped = Options>
  static Rule of() {
    return {UpdateRule<Options>::kName,
            optim::write_options(Options()),
            UpdateRule<Options>::kStateNames,
            [](nb::handle group, bool is_new) {
              const auto options = options_of<Options>(group);
              if (is_new) UpdateRule<Options>::check(options);
            },
            optim::check_params<Options>,
            python::step<Stepped>};
  }
};

Rule rule_named(std::string_view name) {
  using namespace optim;
  // Python's AdamW keeps `decoupled_weight_decay` in its groups, and so steps as Adam does.
  const std::array rules = {Rule::of<SGDOptions>(),     Rule::of<AdamOptions>(),
                            Rule::of<RMSpropOptions>(), Rule::of<AdamWOptions, AdamOptions>(),
                            Rule::of<AdagradOptions>(), Rule::of<AdadeltaOptions>(),
                            Rule::of<AdamaxOptions>(),  Rule::of<NAdamOptions>(),
                            Rule::of<RAdamOptions>(),   Rule::of<ASGDOptions>(),
                            Rule::of<RpropOptions>(),   Rule::of<AdafactorOptions>(),
                            Rule::of<MuonOptions>(),    Rule::of<SparseAdamOptions>(),
                            Rule::of<LBFGSOptions>()};
  return rules.at(static_cast<size_t>(std::ranges::find(rules, name, &Rule::name) - rules.begin()));
}

nb::dict defaults_of(const Rule& rule) {
  nb::dict defaults;
  for (const auto& [key, value] : rule.defaults) {
    // PyTorch's zeros are integers, which shows in signatures and in `repr`.
    const bool is_zero = value.is<double>() && value.as<double>() == 0;
    defaults[std::get<std::string>(key).c_str()] = to_setting(is_zero ? Checkpoint(0) : value);
  }
  return defaults;
}

void check_state(const Rule& rule, const Tensor& param, nb::handle state) {
  const Tensors tensors = optim::read_state(rule.state_names, param, items_of(state));
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].defined()) state[rule.state_names[i]] = tensors[i];
  }
}

}  // namespace

void bind_optim(Binder& binder) {
  nb::module_& module = binder.module;
  nb::class_<Rule>(module, "_UpdateRule")
      .def(Method("named(name)", rule_named))
      .def(Property("defaults", defaults_of))
      .def(Method(
          "check_group(self, group, is_new)",
          [](const Rule& rule, nb::handle group, bool is_new) { rule.check_group(group, is_new); }))
      .def(Method("check_params(self, params)",
                  [](const Rule& rule, const Tensors& params) { rule.check_params(params); }))
      .def(Method("step(self, groups, states)",
                  [](const Rule& rule, nb::handle groups, nb::handle states) {
                    rule.step(groups, states);
                  }))
      .def(Method("check_state(self, param, state)", check_state));
  def(module, "_check_new_group(present, params)",
      [](const Tensors& present, const Tensors& params) {
        return optim::check_new_group(present, params);
      });
  def(module, "_check_group_sizes(sizes, saved_sizes)", optim::check_group_sizes);
  def(module, "_copy_state(param, saved, is_number)", optim::copy_state);
  def(module, "_step_lbfgs(group, entries, closure)", step_lbfgs);
  def(module, "_read_lbfgs_state(params, entries)", [](const Tensors& params, nb::handle entries) {
    return to_setting(optim::LBFGSState::read(params, items_of(entries)).write());
  });
  def(module, "_check_one_group(groups)",
      [](int64_t groups) { optim::check_one_group(static_cast<size_t>(groups)); });
  def(module, "_zero_grad(params, set_to_none)",
      [](const Tensors& params, bool set_to_none) { nn::zero_gradients(params, set_to_none); });
}

}  // namespace plait::python
