// What plait/_compile needs to trace calls and to repeat them.

#include <utility>

#include "binder.h"
#include "exchange/checkpoint_objects.h"
#include "graph/capture.h"
#include "graph/dynamic/dynamic_trace.h"
#include "graph/recorder.h"
#include "held_object.h"

namespace plait::python {
namespace {

using Names = std::vector<std::string>;

TensorFunction on_lists(nb::handle function) {
  return [function](const Tensors& given) {
    return nb::cast<Tensors>(call_back(function, nb::make_tuple(given)));
  };
}

Graph with_dynamic(const Graph& traced, nb::handle function, const Tensors& examples, Device device,
                   const StateDict& weights, nb::handle given) {
  const auto capture = [&](const Tensors& inputs) {
    try {
      return graph::capture(on_lists(function), inputs, device, weights);
    } catch (const nb::python_error& error) {
      // The function does not take these sizes. An interrupt has to end the search.
      if (!error.matches(PyExc_Exception)) throw;
      fail("{}", nb::repr(error.value()).c_str());
    }
  };
  std::vector<DynamicDim> dims;
  for (const nb::handle dim : given) {
    const auto number = [&](size_t i) { return nb::cast<int64_t>(dim[i]); };
    dims.push_back({number(0), number(1), nb::cast<std::string>(dim[2]), number(3),
                    nb::cast<std::optional<int64_t>>(dim[4]), number(5), number(6)});
  }
  return graph::make_dynamic(traced, capture, examples, dims);
}

void bind_capture(nb::module_& module) {
  nb::class_<graph::Script>(module, "_Script");
  def(module, "_capture(function, examples, device, weights)",
      [](nb::handle function, const Tensors& examples, Device device, const StateDict& weights) {
        return graph::capture(on_lists(function), examples, device, weights);
      });
  def(module, "_is_tracing()", [] { return active_tracer() != nullptr; });
  def(module, "_interrupt_trace(reason)",
      [](const std::string& reason) { interrupt_trace(reason); });
  def(module, "_is_placeholder(tensor)", [](const Tensor& tensor) {
    const auto* recorder = dynamic_cast<const graph::Recorder*>(active_tracer());
    return tensor.impl().storage->is_placeholder() ||
           (recorder != nullptr && recorder->is_unset(tensor));
  });
}

void bind_graph(nb::module_& module) {
  const auto text = [](const nb::bytes& encoded) {
    return std::string(encoded.c_str(), encoded.size());
  };
  nb::class_<Graph>(module, "_Graph")
      .def(Method("__init__(self, script, input_names, output_names, structure)",
                  constructor(+[](const graph::Script& script, const Names& inputs,
                                  const Names& outputs, const std::string& structure) {
                    return Graph(graph::make_graph(script, inputs, outputs, structure));
                  })))
      .def(Method("with_dynamic(self, function, examples, device, weights, dims)", with_dynamic))
      .def(Method("is_dynamic(self)",
                  [](const Graph& self) { return self.impl().dynamic != nullptr; }))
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
