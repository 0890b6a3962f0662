#include "plait/autograd.h"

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
      .def_prop_ro("next_functions", next_functions)
      .def(Method("__repr__(self)", [](const NodeObject& self) { return fmt::format("<{} object>", self.node->name()); }))
      .def(Method("__hash__(self)", [](const NodeObject& self) { return self.node->sequence(); }))
      .def(Method("__eq__(self, other, /)", [](const NodeObject& self, nb::handle other) {
            return nb::isinstance<NodeObject>(other) &&
                   self.node == nb::cast<const NodeObject&>(other).node;
          }));
}

using OptionalTensors = std::vector<std::optional<Tensor>>;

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

void bind_tensor_side(Binder& binder) {
  keep_attributes_of_gradients(binder.tensor);
  binder.tensor
      .def_prop_rw(
          "requires_grad", [](const Tensor& self) { return self.requires_grad(); },
          [](const Tensor& self, bool value) { self.requires_grad_(value); })
      .def_prop_rw(
          "grad", grad_of,
          [](const Tensor& self, const std::optional<Tensor>& grad) {
            self.set_grad(grad.value_or(Tensor()));
            if (grad) gradient_object(*grad);
          },
          nb::for_getter(nb::sig("def grad(self, /) -> Tensor | None")),
          nb::for_setter(nb::arg("value").none()))
      .def_prop_rw(
          "data", [](const Tensor& self) { return self.data(); },
          [](const Tensor& self, const Tensor& source) { self.set_data(source); })
      .def_prop_ro("is_leaf", [](const Tensor& self) { return self.is_leaf(); })
      .def_prop_ro("retains_grad", [](const Tensor& self) { return autograd::retains_grad(self); })
      .def_prop_ro("_version", [](const Tensor& self) { return autograd::version_of(self); })
      .def_prop_ro("grad_fn", [](const Tensor& self) { return NodeObject::of(grad_fn(self)); });
  binder.method("requires_grad_(self, requires_grad=True)", [](const Tensor& self, bool value) -> Tensor { return self.requires_grad_(value); }, "Sets whether gradients are computed for this leaf.");
  binder.method("retain_grad(self)", [](const Tensor& self) { self.retain_grad(); }, "Makes backward passes fill `grad` although this tensor is not a leaf.");
  binder.op(kFunction | kMethod, "detach_(input, self)", [](const Tensor& self) -> Tensor { return self.detach_(); }, "Cuts the tensor from its history, in place.");
  binder.op(kFunction | kMethod, "detach(input, self)", [](const Tensor& self) { return self.detach(); }, "Shares the values and leaves the graph.");

  binder.method("backward(self, gradient=None, retain_graph=None, create_graph=False, inputs=None)", [](const Tensor& self, const std::optional<Tensor>& gradient,
         std::optional<bool> retain_graph, bool create_graph, const std::optional<Tensor>& input) {
        run_backward({self}, {gradient}, retain_graph, create_graph,
                     input ? std::optional(Tensors{*input}) : std::nullopt);
      }, "Adds this tensor's gradient to the `grad` of every leaf.");
  binder.method("backward(self, gradient=None, retain_graph=None, create_graph=False, inputs=())", [](const Tensor& self, const std::optional<Tensor>& gradient,
         std::optional<bool> retain_graph, bool create_graph, const nb::iterable& inputs) {
        Tensors listed;
        PLAIT_CHECK_AS(TypeError, nb::try_cast(nb::list(inputs), listed),
                       "backward: expected `inputs` to hold only tensors");
        run_backward({self}, {gradient}, retain_graph, create_graph, listed);
      });
}

}  // namespace

void bind_autograd(Binder& binder) {
  nb::module_& module = binder.module;
  bind_node(module);
  bind_tensor_side(binder);
  def(module, "is_grad_enabled()", is_grad_enabled, "Whether this thread records gradients.");
  def(module, "_set_grad_enabled(mode)", set_grad_enabled);
  def(module, "_backward(tensors, grad_tensors, retain_graph?, create_graph, inputs?)", run_backward);
  def(module, "_grad(outputs, inputs, grad_outputs, retain_graph, create_graph, allow_unused)", [](const Tensors& outputs, const Tensors& inputs, const OptionalTensors& gradients,
         std::optional<bool> retain_graph, bool create_graph, bool allow_unused) {
        return to_tuple(autograd::grad(outputs, inputs, undefined_for_none(gradients),
                                       {retain_graph, create_graph, allow_unused}));
      });
}

}  // namespace plait::python
