#include "plait/autograd.h"

#include <nanobind/stl/variant.h>

#include <utility>

#include "autograd/grad_attributes.h"
#include "autograd/history.h"
#include "binder.h"
#include "core/host.h"
#include "core/node.h"

namespace plait::python {
namespace {

struct NodeObject {
  std::shared_ptr<Node> node;

  static std::optional<NodeObject> of(std::shared_ptr<Node> node) {
    return node ? std::optional(NodeObject{std::move(node)}) : std::nullopt;
  }
};

nb::tuple next_functions(const NodeObject& self) {
  nb::list pairs;
  for (const Edge& edge : self.node->edges()) {
    pairs.append(nb::make_tuple(NodeObject::of(edge.node), edge.output));
  }
  return nb::tuple(pairs);
}

void bind_node(nb::module_& module) {
  nb::class_<NodeObject>(module, "_Node", "A step of the backward graph.")
      .def(Method("name(self)", [](const NodeObject& self) { return self.node->name(); }))
      .def(Property("next_functions", next_functions))
      .def(Method(
          "__repr__(self)",
          [](const NodeObject& self) { return fmt::format("<{} object>", self.node->name()); }))
      .def(Method("__hash__(self)", [](const NodeObject& self) { return self.node->sequence(); }))
      .def(Method("__eq__(self, other, /)", [](const NodeObject& self, nb::handle other) {
        return nb::isinstance<NodeObject>(other) &&
               self.node == nb::cast<const NodeObject&>(other).node;
      }));
}

Tensors undefined_for_none(const OptionalTensors& given) {
  Tensors tensors;
  for (const std::optional<Tensor>& tensor : given) tensors.push_back(tensor.value_or(Tensor()));
  return tensors;
}

void run_backward(const Tensors& outputs, const OptionalTensors& gradients,
                  std::optional<bool> retain_graph, bool create_graph,
                  const std::optional<Tensors>& inputs) {
  PLAIT_CHECK(!inputs || !inputs->empty(), "backward: `inputs` argument cannot be empty");
  autograd::backward(outputs, undefined_for_none(gradients), {retain_graph, create_graph},
                     inputs.value_or(Tensors()));
}

nb::object grad_of(const Tensor& self) {
  const Tensor grad = self.grad();
  if (!grad.defined() && !self.is_leaf() && !autograd::retains_grad(self)) {
    host().warn(
        "The .grad attribute of a Tensor that is not a leaf Tensor is being accessed. Backward "
        "passes fill it only after retain_grad()");
  }
  return gradient_object(grad);
}

void set_grad(const Tensor& self, const std::optional<Tensor>& grad) {
  self.set_grad(grad.value_or(Tensor()));
  if (grad) gradient_object(*grad);
}

void backward(const Tensor& self, const std::optional<Tensor>& gradient,
              std::optional<bool> retain_graph, bool create_graph,
              const std::optional<std::variant<Tensor, nb::iterable>>& inputs) {
  std::optional<Tensors> listed;
  if (inputs) {
    const auto* one = std::get_if<Tensor>(&*inputs);
    listed = one ? Tensors{*one}
                 : expect<Tensors>("backward(): argument 'inputs'",
                                   nb::list(std::get<nb::iterable>(*inputs)));
  }
  run_backward({self}, {gradient}, retain_graph, create_graph, listed);
}

TensorTuple grad(const Tensors& outputs, const Tensors& inputs, const OptionalTensors& gradients,
                 std::optional<bool> retain_graph, bool create_graph, bool allow_unused) {
  return to_tuple(autograd::grad(outputs, inputs, undefined_for_none(gradients),
                                 {retain_graph, create_graph, allow_unused}));
}

void bind_tensor_side(Binder& binder) {
  keep_attributes_of_gradients(binder.tensor);
  binder.property("requires_grad", &Tensor::requires_grad,
                  [](const Tensor& self, bool value) { self.requires_grad_(value); });
  binder.property("grad -> Tensor | None", grad_of, set_grad);
  binder.property("data", &Tensor::data, &Tensor::set_data);
  binder.property("is_leaf", &Tensor::is_leaf);
  binder.property("retains_grad", autograd::retains_grad);
  binder.property("_version", autograd::version_of);
  binder.property("grad_fn", [](const Tensor& self) { return NodeObject::of(grad_fn(self)); });
  binder.method("requires_grad_(self, requires_grad=True)", &Tensor::requires_grad_,
                "Sets whether gradients are computed for this leaf.");
  binder.method("retain_grad(self)", &Tensor::retain_grad,
                "Makes backward passes fill `grad` although this tensor is not a leaf.");
  binder.op(kFunction | kMethod, "detach_(input)", &Tensor::detach_,
            "Cuts the tensor from its history, in place.");
  binder.op(kFunction | kMethod, "detach(input)", &Tensor::detach,
            "Shares the values and leaves the graph.");
  binder.method("backward(self, gradient=None, retain_graph=None, create_graph=False, inputs=None)",
                backward, "Adds this tensor's gradient to the `grad` of every leaf.");
}

}  // namespace

void bind_autograd(Binder& binder) {
  nb::module_& module = binder.module;
  bind_node(module);
  bind_tensor_side(binder);
  def(module, "is_grad_enabled()", is_grad_enabled, "Whether this thread records gradients.");
  def(module, "_set_grad_enabled(mode)", set_grad_enabled);
  def(module, "_backward(tensors, grad_tensors, retain_graph, create_graph, inputs)", run_backward);
  def(module, "_grad(outputs, inputs, grad_outputs, retain_graph, create_graph, allow_unused)",
      grad);
}

}  // namespace plait::python
