#include "plait/nn/module.h"

#include <algorithm>
#include <iterator>
#include <set>

#include "core/check.h"
#include "nn/state_load.h"
#include "nn/zero_grad.h"
#include "plait/grad_mode.h"

namespace plait::nn {
namespace {

std::vector<Tensor> without_names(const StateDict& named) {
  std::vector<Tensor> tensors;
  tensors.reserve(named.size());
  for (const auto& entry : named) tensors.push_back(entry.second);
  return tensors;
}

}  // namespace

void Module::check_new_name(const std::string& name) const {
  PLAIT_CHECK_AS(ValueError, !name.empty() && name.find('.') == std::string::npos,
                 "Module: expected a name that is not empty and has no '.', but got '{}'", name);
  const auto has_name = [&](const Slot& slot) { return slot.name == name; };
  const bool is_taken =
      std::ranges::any_of(parameters_, has_name) || std::ranges::any_of(buffers_, has_name) ||
      std::ranges::any_of(children_, [&](const auto& child) { return child.first == name; });
  PLAIT_CHECK_AS(ValueError, !is_taken, "Module: the name '{}' is already registered", name);
}

Tensor& Module::register_parameter(std::string name, const Tensor& values, bool requires_grad) {
  check_new_name(name);
  Tensor leaf = values.defined() ? values.detach().requires_grad_(requires_grad) : Tensor();
  parameters_.push_back({std::move(name), std::move(leaf), Role::Parameter});
  return parameters_.back().tensor;
}

Tensor& Module::register_buffer(std::string name, Tensor tensor, bool persistent) {
  check_new_name(name);
  buffers_.push_back(
      {std::move(name), std::move(tensor), persistent ? Role::Buffer : Role::TransientBuffer});
  return buffers_.back().tensor;
}

Module& Module::adopt(std::string name, std::unique_ptr<Module> child) {
  check_new_name(name);
  return *children_.emplace_back(std::move(name), std::move(child)).second;
}

void Module::visit(const std::string& prefix, const Visitor& visitor) const {
  for (const std::list<Slot>* slots : {&parameters_, &buffers_}) {
    for (const Slot& slot : *slots) {
      if (slot.tensor.defined()) visitor(prefix + slot.name, slot);
    }
  }
  for (const auto& [name, child] : children_) child->visit(prefix + name + '.', visitor);
}

void Module::collect_slots(const std::string& prefix, std::map<std::string, Tensor*>& slots) {
  for (std::list<Slot>* own : {&parameters_, &buffers_}) {
    for (Slot& slot : *own) slots.emplace(prefix + slot.name, &slot.tensor);
  }
  for (const auto& [name, child] : children_) child->collect_slots(prefix + name + '.', slots);
}

StateDict Module::distinct_tensors(bool are_parameters) const {
  StateDict tensors;
  std::set<const TensorImpl*> seen;
  visit("", [&](std::string path, const Slot& slot) {
    if ((slot.role == Role::Parameter) == are_parameters &&
        seen.insert(&slot.tensor.impl()).second) {
      tensors.emplace_back(std::move(path), slot.tensor);
    }
  });
  return tensors;
}

std::vector<Tensor> Module::parameters() const { return without_names(named_parameters()); }
StateDict Module::named_parameters() const { return distinct_tensors(true); }
std::vector<Tensor> Module::buffers() const { return without_names(named_buffers()); }
StateDict Module::named_buffers() const { return distinct_tensors(false); }

void Module::apply(const std::function<void(Module&)>& function) {
  for (const auto& child : children_) child.second->apply(function);
  function(*this);
}

bool Module::training() const { return training_; }

void Module::train(bool mode) {
  training_ = mode;
  for (const auto& child : children_) child.second->train(mode);
}

void Module::requires_grad_(bool requires_grad) {
  for (const Tensor& parameter : parameters()) parameter.requires_grad_(requires_grad);
}

void Module::zero_grad(bool set_to_none) { zero_gradients(parameters(), set_to_none); }

void Module::convert(const std::function<Tensor(const Tensor&)>& conversion) {
  const NoGrad no_grad;
  visit("", [&](const std::string& /*path*/, const Slot& slot) {
    const Tensor values = conversion(slot.tensor.detach());
    Tensor grad = slot.tensor.grad();
    if (grad.defined()) grad = conversion(grad);
    slot.tensor.set_grad({});
    slot.tensor.set_data(values);
    slot.tensor.set_grad(grad);
  });
}

void Module::to(DType dtype) {
  PLAIT_CHECK_AS(TypeError, is_differentiable(dtype),
                 "Module.to: expected a floating-point dtype, but got {}", dtype);
  convert([&](const Tensor& x) {
    if (x.is_complex()) return x.to(complex_dtype(dtype));
    return x.is_floating_point() ? x.to(dtype) : x;
  });
}

void Module::to(Device device) {
  convert([&](const Tensor& x) { return x.to(device); });
}

void Module::to(MemoryFormat format) {
  if (format == MemoryFormat::Preserve) return;
  convert([&](const Tensor& x) {
    const bool has_rank = (x.dim() == 4 && format != MemoryFormat::ChannelsLast3d) ||
                          (x.dim() == 5 && format != MemoryFormat::ChannelsLast);
    return has_rank ? x.contiguous(format) : x;
  });
}

StateDict Module::state_dict() const {
  StateDict state;
  visit("", [&](std::string path, const Slot& slot) {
    if (slot.role != Role::TransientBuffer) {
      state.emplace_back(std::move(path), slot.tensor.detach());
    }
  });
  return state;
}

/// What a load has found wrong, and the copies that it has yet to make.
struct Module::Load {
  std::vector<StateSource> sources;
  IncompatibleKeys keys;
  std::vector<std::string> errors;
  std::vector<std::pair<Tensor, Tensor>> copies;
};

void Module::plan_load(const std::string& prefix, Load& load) const {
  std::vector<StateTarget> targets;
  for (const std::list<Slot>* slots : {&parameters_, &buffers_}) {
    for (const Slot& slot : *slots) {
      if (!slot.tensor.defined() || slot.role == Role::TransientBuffer) continue;
      targets.push_back({slot.name, slot.tensor, is_optional_state(slot.name)});
    }
  }
  std::vector<std::string> children;
  for (const auto& child : children_) children.push_back(child.first);

  const StateMatch match = match_state(prefix, targets, children, load.sources, /*assign=*/false);
  for (const auto& [target, source] : match.loads) {
    load.copies.emplace_back(targets[target].tensor, load.sources[source].tensor);
  }
  for (const size_t source : match.unexpected_sources) {
    load.keys.unexpected_keys.push_back(load.sources[source].key);
  }
  std::ranges::copy(match.missing_keys, std::back_inserter(load.keys.missing_keys));
  std::ranges::copy(match.errors, std::back_inserter(load.errors));
  for (const auto& [name, child] : children_) child->plan_load(prefix + name + '.', load);
}

IncompatibleKeys Module::load_state_dict(const StateDict& state, bool strict) {
  Load load;
  for (const auto& [key, tensor] : state) load.sources.push_back({key, tensor, "none"});
  plan_load("", load);
  check_load("", load.keys, load.errors, strict);
  const NoGrad no_grad;
  for (const auto& [target, source] : load.copies) target.copy_(source);
  return load.keys;
}

}  // namespace plait::nn
