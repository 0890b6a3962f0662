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
      .def("name", [](const NodeObject& self) { return self.node->name(); })
      .def_prop_ro("next_functions", next_functions)
      .def("__repr__",
           [](const NodeObject& self) { return fmt::format("<{} object>", self.node->name()); })
      .def("__hash__", [](const NodeObject& self) { return self.node->sequence(); })
      .def(
          "__eq__",
          [](const NodeObject& self, nb::handle other) {
            return nb::isinstance<NodeObject>(other) &&
                   self.node == nb::cast<const NodeObject&>(other).node;
          },
          nb::arg().none());
}

using Tensors = std::vector<Tensor>;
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
      .def_prop_ro("grad_fn", [](const Tensor& self) { return NodeObject::of(grad_fn(self)); })
      .def(
          "requires_grad_",
          [](const Tensor& self, bool value) -> Tensor { return self.requires_grad_(value); },
          "requires_grad"_a = true, "Sets whether gradients are computed for this leaf.")
      .def(
          "retain_grad", [](const Tensor& self) { self.retain_grad(); },
          "Makes backward passes fill `grad` although this tensor is not a leaf.");
  binder.function_and_method(
      "detach_", [](const Tensor& self) -> Tensor { return self.detach_(); },
      "Cuts the tensor from its history, in place.");
  binder.function_and_method(
      "detach", [](const Tensor& self) { return self.detach(); },
      "Shares the values and leaves the graph.");

  binder.tensor.def(
      "backward",
      [](const Tensor& self, const std::optional<Tensor>& gradient,
         std::optional<bool> retain_graph, bool create_graph, const std::optional<Tensor>& input) {
        run_backward({self}, {gradient}, retain_graph, create_graph,
                     input ? std::optional(Tensors{*input}) : std::nullopt);
      },
      "gradient"_a = nb::none(), "retain_graph"_a = nb::none(), "create_graph"_a = false,
      "inputs"_a = nb::none(), "Adds this tensor's gradient to the `grad` of every leaf.");
  binder.tensor.def(
      "backward",
      [](const Tensor& self, const std::optional<Tensor>& gradient,
         std::optional<bool> retain_graph, bool create_graph, const nb::iterable& inputs) {
        Tensors listed;
        PLAIT_CHECK_AS(TypeError, nb::try_cast(nb::list(inputs), listed),
                       "backward: expected `inputs` to hold only tensors");
        run_backward({self}, {gradient}, retain_graph, create_graph, listed);
      },
      "gradient"_a = nb::none(), "retain_graph"_a = nb::none(), "create_graph"_a = false,
      "inputs"_a = nb::tuple());
}

}  // namespace

void bind_autograd(Binder& binder) {
  nb::module_& module = binder.module;
  bind_node(module);
  bind_tensor_side(binder);
  module.def("is_grad_enabled", is_grad_enabled, "Whether this thread records gradients.");
  module.def("_set_grad_enabled", set_grad_enabled, "mode"_a);
  module.def("_backward", run_backward, "tensors"_a, "grad_tensors"_a, "retain_graph"_a.none(),
             "create_graph"_a, "inputs"_a.none());
  module.def(
      "_grad",
      [](const Tensors& outputs, const Tensors& inputs, const OptionalTensors& gradients,
         std::optional<bool> retain_graph, bool create_graph, bool allow_unused) {
        return to_tuple(autograd::grad(outputs, inputs, undefined_for_none(gradients),
                                       {retain_graph, create_graph, allow_unused}));
      },
      "outputs"_a, "inputs"_a, "grad_outputs"_a, "retain_graph"_a.none(), "create_graph"_a,
      "allow_unused"_a);
}

}  // namespace plait::python
