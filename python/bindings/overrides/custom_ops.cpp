// One call of a custom op. plait/library/_call.py has the other side.

#include "held_object.h"
#include "plait/library.h"

namespace plait::python {
namespace {

using library::Tensors;
using Flags = std::vector<bool>;

/// A Python function as one that any thread can call; empty for None.
template <typename Result, typename... Args>
std::function<Result(Args...)> callback(nb::handle function, Result (*convert)(nb::handle)) {
  if (function.is_none()) return nullptr;
  return [held = HeldObject(function), convert](Args... args) {
    const nb::gil_scoped_acquire locked;
    return convert(call_back(held.get(), nb::make_tuple(args...)));
  };
}

/// None gives an undefined tensor.
Tensors to_tensors(nb::handle objects) {
  Tensors tensors;
  for (const nb::handle object : objects) {
    tensors.push_back(object.is_none() ? Tensor() : nb::cast<Tensor>(object));
  }
  return tensors;
}

std::optional<Tensors> to_models(nb::handle objects) {
  return objects.is_none() ? std::nullopt : std::optional(to_tensors(objects));
}

library::Backward to_backward(nb::handle parts) {
  return {callback<Tensors, const Tensors&, const Tensors&, const Flags&>(parts[0], to_tensors),
          to_tensors(parts[1]), nb::cast<std::vector<size_t>>(parts[2]), nb::cast<bool>(parts[3])};
}

Tensors call(const std::string& name, const Tensors& inputs, const std::vector<size_t>& mutates,
             const nb::tuple& rules) {
  return library::CustomOp{
      name,
      callback<Tensors, const Tensors&>(rules[0], to_tensors),
      callback<std::optional<Tensors>, const Tensors&>(rules[1], to_models),
      mutates,
      callback<library::Backward, const Tensors&, const Tensors&>(rules[2], to_backward),
      callback<Tensors, const Tensors&, const Flags&, int64_t>(rules[3], to_tensors)}(inputs);
}

}  // namespace

void bind_custom_ops(Binder& binder) {
  def(binder.module, "_call_custom_op(name, inputs, mutates, rules)", call);
}

}  // namespace plait::python
