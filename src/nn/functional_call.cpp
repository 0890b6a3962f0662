#include "plait/nn/functional_call.h"

#include "core/check.h"
#include "plait/ops/join.h"

namespace plait::func {

StateDict stack_named(const std::vector<StateDict>& states) {
  PLAIT_CHECK(!states.empty(), "stack_module_state: expected modules, but got none");
  StateDict result = states.front();
  std::vector<std::vector<Tensor>> parts(result.size());
  for (const StateDict& tensors : states) {
    PLAIT_CHECK(tensors.size() == result.size(),
                "stack_module_state: expected modules of one structure, but got {} and {} tensors",
                result.size(), tensors.size());
    for (size_t i = 0; i < tensors.size(); ++i) {
      const auto& [name, tensor] = tensors[i];
      const auto& [first_name, first] = result[i];
      PLAIT_CHECK(name == first_name && tensor.shape() == first.shape(),
                  "stack_module_state: expected modules of one structure, but got {} of shape {} "
                  "and {} of shape {}",
                  first_name, first.shape(), name, tensor.shape());
      PLAIT_CHECK(tensor.requires_grad() == first.requires_grad(),
                  "stack_module_state: expected {} to require a gradient in all modules or in none",
                  name);
      parts[i].push_back(tensor.detach());
    }
  }
  for (size_t i = 0; i < result.size(); ++i) {
    result[i].second = stack(parts[i]).requires_grad_(result[i].second.requires_grad());
  }
  return result;
}

StackedState stack_module_state(
    const std::vector<std::reference_wrapper<const nn::Module>>& modules) {
  std::vector<StateDict> parameters;
  std::vector<StateDict> buffers;
  for (const nn::Module& module : modules) {
    PLAIT_CHECK(module.training() == modules.front().get().training(),
                "stack_module_state: expected all modules or none in training mode");
    parameters.push_back(module.named_parameters());
    buffers.push_back(module.named_buffers());
  }
  return {stack_named(parameters), stack_named(buffers)};
}

}  // namespace plait::func
