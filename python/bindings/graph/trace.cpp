// What plait/_compile needs to trace calls and to repeat them.

#include <utility>

#include "binder.h"
#include "exchange/checkpoint_objects.h"
#include "graph/capture.h"
#include "graph/named_trace.h"
#include "held_object.h"

namespace plait::python {
namespace {

using Names = std::vector<std::string>;
using graph::Trace;

struct TraceObject {
  std::shared_ptr<Trace> trace;
};

TensorFunction on_lists(nb::handle function) {
  return [function](const Tensors& given) {
    return nb::cast<Tensors>(call_back(function, nb::make_tuple(given)));
  };
}

void bind_capture(nb::module_& module) {
  nb::class_<TraceObject>(module, "_Trace");
  def(module, "_capture(function, examples, device, weights)",
      [](nb::handle function, const Tensors& examples, Device device, const StateDict& weights) {
        return TraceObject{graph::capture(on_lists(function), examples, device, weights)};
      });
  def(module, "_is_tracing()", [] { return active_tracer() != nullptr; });
  def(module, "_interrupt_trace(reason)",
      [](const std::string& reason) { interrupt_trace(reason); });
  def(module, "_is_placeholder(tensor)",
      [](const Tensor& tensor) { return tensor.impl().storage->is_placeholder(); });
}

void bind_graph(nb::module_& module) {
  const auto text = [](const nb::bytes& encoded) {
    return std::string(encoded.c_str(), encoded.size());
  };
  nb::class_<Graph>(module, "_Graph")
      .def(Method("__init__(self, trace, input_names, output_names, structure)",
                  constructor(+[](const TraceObject& trace, const Names& inputs,
                                  const Names& outputs, const std::string& structure) {
                    return Graph(graph::make_graph(*trace.trace, inputs, outputs, structure));
                  })))
      .def(Method("load(path)", [=](const nb::bytes& path) { return Graph::load(text(path)); }))
      .def(Method("save(self, path)",
                  [=](const Graph& self, const nb::bytes& path) { self.save(text(path)); }))
      .def(Method("run(self, inputs, outputs)", &Graph::operator()))
      .def(Method("input_names(self)", &Graph::input_names))
      .def(Method("output_names(self)", &Graph::output_names))
      .def(Method("structure(self)", [](const Graph& self) { return self.impl().structure; }))
      .def(Method("kernel_count(self)", &Graph::kernel_count))
      .def(Method("planned_bytes(self)", &Graph::planned_bytes))
      .def(Method("text(self)", [](const Graph& self) { return to_string(self); }))
      .def(Method("dot(self)", &Graph::dot))
      .def(Method("decompose(self)", &Graph::decompose))
      .def(Method(
          "describe(self, op: str, kept: collections.abc.Sequence[str]) -> dict[str, typing.Any]",
          [](const Graph& self, const std::string& op, const Names& kept) {
            return to_python(graph::describe_lowered(self.impl(), op, kept));
          }));
}

}  // namespace

void bind_trace(Binder& binder) {
  bind_capture(binder.module);
  bind_graph(binder.module);
}

}  // namespace plait::python
