// The Python code that a graph can hold: hooks, custom functions and saved-tensor hooks.

#include "autograd/callbacks.h"

#include <utility>

#include "autograd/collector.h"
#include "autograd/hooks.h"

namespace plait::python {
namespace {

struct PythonHook {
  HeldObject function;
  bool may_replace;

  Tensor operator()(const Tensor& tensor) const {
    const nb::gil_scoped_acquire locked;
    const nb::object result = call_back(function.get(), nb::make_tuple(tensor));
    if (result.is_none()) return {};
    PLAIT_CHECK(may_replace,
                "backward: expected a post accumulate grad hook to return None, but got {}",
                type_of(result));
    const Tensor* replacement = as_tensor(result);
    PLAIT_CHECK_AS(TypeError, replacement != nullptr,
                   "backward: expected a hook to return a Tensor or None, but got {}",
                   type_of(result));
    return *replacement;
  }
};

struct PythonUnpacker {
  HeldObject function;

  Tensor operator()() const {
    const nb::gil_scoped_acquire locked;
    const nb::object result = call_back(function.get(), nb::tuple());
    const Tensor* tensor = as_tensor(result);
    PLAIT_CHECK_AS(TypeError, tensor != nullptr,
                   "saved_tensors_hooks: expected the unpack hook to return a Tensor, but got {}",
                   type_of(result));
    return *tensor;
  }
};

/// Anything that is no tensor gives an undefined one.
Tensors tensors_in(nb::handle objects) {
  Tensors tensors;
  for (const nb::handle object : objects) {
    const Tensor* tensor = as_tensor(object);
    tensors.push_back(tensor != nullptr ? *tensor : Tensor());
  }
  return tensors;
}

/// plait/autograd/function.py has the other side of these calls.
class PythonFunction final : public autograd::Function {
 public:
  PythonFunction(std::string name, nb::handle call, nb::handle backward_function)
      : backward_callable(backward_function), name_(std::move(name)), call_(call) {}

  std::string name() const override { return name_; }

  Tensors forward(autograd::ForwardContext& /*context*/, const Tensors& inputs) override {
    return tensors_in(ask("forward", to_tuple(inputs)));
  }

  void setup_context(autograd::ForwardContext& context, const Tensors& inputs,
                     const Tensors& results) override {
    const nb::object told = ask("setup_context", to_tuple(inputs), to_tuple(results));
    const auto item = [&](int index) { return tensors_in(nb::object(told[index])); };
    context = {item(0), item(1), item(2), nb::cast<bool>(told[3]), item(4)};
  }

  Tensors jvp(const autograd::JvpArguments& arguments) override {
    return tensors_in(ask("jvp", to_tuple(arguments.tangents), to_tuple(arguments.saved)));
  }

  std::optional<autograd::BatchedResults> vmap(const autograd::VmapArguments& arguments) override {
    const nb::object told = ask("vmap", to_tuple(arguments.inputs), arguments.is_batched,
                                arguments.batch_size, static_cast<int>(arguments.randomness));
    if (told.is_none()) return {};
    return {{tensors_in(nb::object(told[0])), nb::cast<func::SampleDims>(told[1])}};
  }

  Tensors backward(const autograd::BackwardArguments& arguments) override {
    const nb::gil_scoped_acquire locked;
    return tensors_in(
        call_back(backward_callable.get(),
                  nb::make_tuple(to_tuple(arguments.grads), to_tuple(arguments.saved))));
  }

  HeldObject backward_callable;

 private:
  nb::object ask(const char* method, const auto&... arguments) const {
    return call_back(nb::object(call_.attr(method)), nb::make_tuple(arguments...));
  }

  std::string name_;
  /// The caller owns it, and it is used only until that call returns.
  nb::handle call_;
};

nb::object removable(const autograd::HookHandle& handle) {
  return nb::module_::import_("plait.utils.hooks")
      .attr("_TensorHookHandle")(autograd::HookHandle(handle));
}

nb::object register_hook(const Tensor& self, const nb::callable& hook) {
  return removable(autograd::register_hook(self, PythonHook{HeldObject(hook), true}));
}

nb::object register_post_accumulate_hook(const Tensor& self, const nb::callable& hook) {
  return removable(add_post_accumulate_hook(self, PythonHook{HeldObject(hook), false}));
}

void bind_tensor_hooks(Binder& binder) {
  nb::class_<autograd::HookHandle>(binder.module, "_HookHandle")
      .def(Method("remove(self)", &autograd::HookHandle::remove));
  binder.method(
      "register_hook(self, hook: collections.abc.Callable[[Tensor], Tensor | None]) -> "
      "plait.utils.hooks.RemovableHandle",
      register_hook,
      "Calls `hook(grad)` whenever this tensor's gradient has been computed. It may return another "
      "to use in its place.");
  binder.method(
      "register_post_accumulate_grad_hook(self, hook: collections.abc.Callable[[Tensor], None]) -> "
      "plait.utils.hooks.RemovableHandle",
      register_post_accumulate_hook,
      "Calls `hook(self)` whenever a backward pass has added to this leaf's `grad`.");
}

/// `pack` takes a saved tensor, and returns a function that gives it back.
void push_python_packer(const nb::callable& pack) {
  push_packer([held = HeldObject(pack)](const Tensor& tensor) -> Unpacker {
    const nb::gil_scoped_acquire locked;
    return PythonUnpacker{HeldObject(call_back(held.get(), nb::make_tuple(tensor)))};
  });
}

SavedTensor save(const Tensor& tensor) { return packed(SavedTensor(tensor.detach())); }

Tensor unpack(const SavedTensor& self, const std::string& owner, const std::string& role) {
  return self.unpack([&] { return SavedTensor::Description{owner, role}; }).detach();
}

void bind_saved_tensors(nb::module_& module) {
  def(module, "_push_packer(pack)", push_python_packer);
  def(module, "_pop_packer()", pop_packer);
  nb::class_<SavedTensor>(module, "_SavedTensor", "Values that are kept as a node keeps them.")
      .def(Method("__init__(self, tensor)", constructor(save)))
      .def(Method("unpack(self, owner, role)", unpack));
}

}  // namespace

HeldObject* held_by(autograd::GradientHook& hook) {
  auto* python = hook.target<PythonHook>();
  return python != nullptr ? &python->function : nullptr;
}

HeldObject* held_by(Unpacker& unpacker) {
  auto* python = unpacker.target<PythonUnpacker>();
  return python != nullptr ? &python->function : nullptr;
}

HeldObject* held_by(autograd::Function& function) {
  auto* python = dynamic_cast<PythonFunction*>(&function);
  return python != nullptr ? &python->backward_callable : nullptr;
}

void bind_callbacks(Binder& binder) {
  show_cycles_to_collector(binder.tensor);
  bind_tensor_hooks(binder);
  bind_saved_tensors(binder.module);
  def(binder.module, "_call_function(name, call, backward, inputs)",
      [](const std::string& name, nb::handle call, const nb::callable& backward,
         const nb::tuple& inputs) {
        return autograd::call(std::make_unique<PythonFunction>(name, call, backward),
                              tensors_in(inputs));
      });
}

}  // namespace plait::python
