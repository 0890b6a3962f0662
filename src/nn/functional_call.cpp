#include "plait/nn/functional_call.h"

#include "core/check.h"
#include "plait/ops/join.h"

namespace plait::func {
namespace {

using Modules = std::vector<std::reference_wrapper<const nn::Module>>;

StateDict stacked(const Modules& modules, StateDict (nn::Module::*named_tensors)() const) {
  StateDict result = (modules.front().get().*named_tensors)();
  std::vector<std::vector<Tensor>> parts(result.size());
  for (const nn::Module& module : modules) {
    const StateDict tensors = (module.*named_tensors)();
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

}  // namespace

StackedState stack_module_state(const Modules& modules) {
  PLAIT_CHECK(!modules.empty(), "stack_module_state: expected modules, but got none");
  for (const nn::Module& module : modules) {
    PLAIT_CHECK(module.training() == modules.front().get().training(),
                "stack_module_state: expected all modules or none in training mode");
  }
  return {stacked(modules, &nn::Module::named_parameters),
          stacked(modules, &nn::Module::named_buffers)};
}

}  // namespace plait::func
