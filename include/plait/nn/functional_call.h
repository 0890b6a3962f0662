#pragma once

// Modules as functions of their parameters, for the transforms in `plait::func`.

#include <concepts>
#include <functional>
#include <utility>
#include <vector>

#include "plait/nn/module.h"

namespace plait::func {

/// Calls `module.forward(inputs...)` with `tensors` in place of the parameters and buffers of those
/// names; see `nn::Substitution`. Gradients reach `tensors`, and the module's own stay as they
/// were.
template <std::derived_from<nn::Module> Module, typename... Inputs>
auto functional_call(Module& module, const StateDict& tensors, Inputs&&... inputs) {
  const nn::Substitution substitution(module, tensors);
  return module.forward(std::forward<Inputs>(inputs)...);
}

/// Stacks the tensors of each name along a new first dimension.
StateDict stack_named(const std::vector<StateDict>& states);

struct StackedState {
  StateDict parameters;
  StateDict buffers;
};

/// The tensors of modules of one structure, stacked along a new first dimension. They are new
/// leaves, which require a gradient if the modules' do.
StackedState stack_module_state(
    const std::vector<std::reference_wrapper<const nn::Module>>& modules);

template <std::derived_from<nn::Module> Module>
StackedState stack_module_state(const std::vector<Module>& modules) {
  return stack_module_state(
      std::vector<std::reference_wrapper<const nn::Module>>(modules.begin(), modules.end()));
}

}  // namespace plait::func
