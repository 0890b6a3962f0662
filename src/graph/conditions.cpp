#include "graph/conditions.h"

#include <algorithm>
#include <unordered_map>

#include "autograd/hooks.h"
#include "autograd/saved_tensor.h"
#include "autograd/transform.h"
#include "core/tensor_impl.h"
#include "core/tracer.h"
#include "plait/autocast.h"

namespace plait::graph {
namespace {

uint64_t hook_changes(const History& history) {
  uint64_t changes = history.retains_grad ? 1 : 0;
  for (const HookList* list : {history.hooks.get(), history.post_accumulate_hooks.get()}) {
    if (list != nullptr) changes += 2 * list->next_id - list->entries.size();
  }
  return changes + reinterpret_cast<uintptr_t>(history.listener.lock().get());
}

std::vector<size_t> find_twins(TensorSpan arguments) {
  constexpr size_t kFew = 16;
  std::vector<size_t> twins(arguments.size());
  std::unordered_map<const TensorImpl*, size_t> seen;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments.size() > kFew) {
      twins[i] = seen.try_emplace(&arguments[i].impl(), i).first->second;
    } else {
      while (!arguments[twins[i]].is_same(arguments[i])) ++twins[i];
    }
  }
  return twins;
}

}  // namespace

Signature Signature::of(const Tensor& tensor) {
  const TensorImpl& impl = tensor.impl();
  return {impl.layout.shape, impl.layout.strides,       impl.dtype,
          tensor.device(),   impl.storage->format(),    tensor.requires_grad(),
          tensor.is_leaf(),  hook_changes(impl.history)};
}

bool Signature::matches(const Tensor& tensor) const {
  const TensorImpl& impl = tensor.impl();
  return shape == impl.layout.shape && strides == impl.layout.strides && dtype == impl.dtype &&
         device == impl.storage->device() && format == impl.storage->format() &&
         requires_grad == tensor.requires_grad() && is_leaf == tensor.is_leaf() &&
         hooks == hook_changes(impl.history);
}

Modes Modes::current() {
  const AutocastState autocast = autocast_state();
  Modes modes{is_grad_enabled(), is_inference_mode_enabled(),
              autocast.enabled ? std::optional(autocast.dtype) : std::nullopt, get_default_dtype()};
  if (autocast.accelerator) {
    modes.accelerator_autocast.emplace(*autocast.accelerator, autocast.accelerator_dtype);
  }
  return modes;
}

CallPattern::CallPattern(TensorSpan arguments) : twins_(find_twins(arguments)) {
  for (const Tensor& argument : arguments) signatures_.push_back(Signature::of(argument));
}

bool CallPattern::matches(TensorSpan arguments) const {
  return std::ranges::equal(signatures_, arguments, &Signature::matches) &&
         modes_ == Modes::current() && twins_ == find_twins(arguments);
}

bool must_run_eagerly() {
  return active_tracer() != nullptr || is_packing() || autograd::is_within_transform() ||
         autograd::anomaly_detection().enabled;
}

}  // namespace plait::graph
