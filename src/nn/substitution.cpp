#include <map>

#include "core/check.h"
#include "plait/nn/module.h"

namespace plait::nn {

Substitution::Substitution(Module& module, const StateDict& tensors) {
  std::map<std::string, Tensor*> slots;
  module.collect_slots("", slots);
  // By the tensor that each replaces, so that every place of a tied one gets it.
  std::map<const void*, const StateDict::value_type*> substitutes;
  const auto identity = [](const Tensor* slot) -> const void* {
    if (slot->defined()) return &slot->impl();
    return slot;
  };
  for (const auto& entry : tensors) {
    const auto slot = slots.find(entry.first);
    PLAIT_CHECK_AS(ValueError, slot != slots.end(),
                   "functional_call: the module has no parameter or buffer named '{}'",
                   entry.first);
    const auto& earlier = *substitutes.emplace(identity(slot->second), &entry).first->second;
    PLAIT_CHECK_AS(ValueError, earlier.second.is_same(entry.second),
                   "functional_call: expected one tensor for '{}' and '{}', which are tied, but "
                   "got two",
                   earlier.first, entry.first);
  }
  for (const auto& [path, slot] : slots) {
    const auto substitute = substitutes.find(identity(slot));
    if (substitute != substitutes.end()) swapped_.emplace_back(slot, substitute->second->second);
  }
  swap();
}

Substitution::~Substitution() { swap(); }

void Substitution::swap() noexcept {
  for (auto& [slot, other] : swapped_) std::swap(*slot, other);
}

}  // namespace plait::nn
