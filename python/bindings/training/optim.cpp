// Steps a whole parameter group of a Python optimizer, on the dicts that it keeps.

#include <array>
#include <string>
#include <string_view>

#include "binder.h"
#include "held_object.h"
#include "nn/zero_grad.h"
#include "optim/adaptive_rules.h"
#include "optim/rules.h"
#include "plait/grad_mode.h"

namespace plait::python {
namespace {

using optim::UpdateRule;

/// Names an option in errors.
struct Setting {
  std::string_view rule;
  const char* key;
};

void read(Setting setting, nb::handle value, double& option) {
  option = PyFloat_AsDouble(value.ptr());
  if (option != -1 || PyErr_Occurred() == nullptr) return;
  nb::python_error error;
  const std::string message = fmt::format("{}: expected a number for {}, but got {}", setting.rule,
                                          setting.key, nb::repr(value).c_str());
  nb::raise_from(error, error.matches(PyExc_TypeError) ? PyExc_TypeError : PyExc_ValueError, "%s",
                 message.c_str());
}

void read(Setting /*setting*/, nb::handle value, bool& option) {
  option = static_cast<bool>(nb::bool_(value));
}

void read(Setting setting, nb::handle value, std::array<double, 2>& option) {
  PLAIT_CHECK_AS(TypeError, nb::isinstance<nb::iterable>(value), "{}: expected 2 {}, but got {}",
                 setting.rule, setting.key, nb::repr(value).c_str());
  const nb::tuple items(value);
  PLAIT_CHECK_AS(ValueError, items.size() == 2, "{}: expected 2 {}, but got {}", setting.rule,
                 setting.key, items.size());
  read(setting, items[0], option[0]);
  read(setting, items[1], option[1]);
}

template <typename Options>
Options options_of(const nb::dict& group) {
  using Rule = UpdateRule<Options>;
  Options options;
  Rule::each_option(options, [&](const char* key, auto& option) {
    read({Rule::kName, key}, nb::object(group[key]), option);
  });
  return options;
}

Tensor tensor_of(nb::handle object, const char* name) {
  const Tensor* tensor = as_tensor(object);
  PLAIT_CHECK_AS(TypeError, tensor != nullptr, "optimizer: expected a Tensor in '{}', but got {}",
                 name, nb::inst_name(object).c_str());
  return *tensor;
}

/// `states` maps each parameter to a dict of its state tensors.
template <typename Options>
void step(const nb::dict& group, nb::handle states) {
  using Rule = UpdateRule<Options>;
  constexpr size_t kSize = Rule::kStateNames.size();
  const auto read = [](nb::handle source) {
    // An option that is a tensor is read anew for each run of a graph, like any other.
    const TracePause pause;
    return options_of<Options>(nb::borrow<nb::dict>(source));
  };
  const Options options = read(group);
  const optim::LiveOptions live(options, [&] {
    return [read, held = HeldObject(group)] { return std::optional(read(held.get())); };
  });
  std::array<nb::object, kSize> keys;
  for (size_t i = 0; i < kSize; ++i) keys[i] = nb::str(Rule::kStateNames[i]);

  const NoGrad no_grad;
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

template <typename Options>
void bind_rule(Binder& binder, const char* check_name, const char* step_name) {
  binder.module.def(
      check_name,
      [](const nb::dict& group) { UpdateRule<Options>::check(options_of<Options>(group)); },
      "group"_a);
  binder.module.def(step_name, step<Options>, "group"_a, "states"_a);
}

}  // namespace

void bind_optim(Binder& binder) {
  bind_rule<optim::SGDOptions>(binder, "_sgd_check", "_sgd_step");
  bind_rule<optim::AdamOptions>(binder, "_adam_check", "_adam_step");
  bind_rule<optim::RMSpropOptions>(binder, "_rmsprop_check", "_rmsprop_step");
  bind_rule<optim::AdagradOptions>(binder, "_adagrad_check", "_adagrad_step");
  bind_rule<optim::AdadeltaOptions>(binder, "_adadelta_check", "_adadelta_step");
  bind_rule<optim::AdamaxOptions>(binder, "_adamax_check", "_adamax_step");
  bind_rule<optim::NAdamOptions>(binder, "_nadam_check", "_nadam_step");
  bind_rule<optim::RAdamOptions>(binder, "_radam_check", "_radam_step");
  binder.module.def(
      "_zero_grad",
      [](const std::vector<Tensor>& params, bool set_to_none) {
        nn::zero_gradients(params, set_to_none);
      },
      "params"_a, "set_to_none"_a);
}

}  // namespace plait::python
