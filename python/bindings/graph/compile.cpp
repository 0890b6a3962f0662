// What plait/_compile needs to capture calls and to repeat them.

#include <utility>

#include "binder.h"
#include "exchange/checkpoint_objects.h"
#include "graph/capture.h"
#include "graph/named_trace.h"

namespace plait::python {
namespace {

using Tensors = std::vector<Tensor>;
using Names = std::vector<std::string>;
using graph::Trace;

struct WorkspaceObject {
  std::shared_ptr<graph::Workspace> workspace = std::make_shared<graph::Workspace>();
};

struct TraceObject {
  std::shared_ptr<Trace> trace;
};

/// `close` ends it at a known moment, and on its own thread.
struct CaptureObject {
  std::unique_ptr<graph::Capture> capture;

  graph::Capture& open() const {
    PLAIT_CHECK(capture, "compile: the capture has been closed");
    return *capture;
  }
};

void bind_capture(nb::module_& module) {
  nb::class_<WorkspaceObject>(module, "_Workspace").def(nb::init<>());
  nb::class_<graph::CallPattern>(module, "_CallPattern")
      .def(
          "__init__",
          [](graph::CallPattern* self, const Tensors& arguments) {
            new (self) graph::CallPattern(arguments);
          },
          "arguments"_a)
      .def(
          "matches",
          [](const graph::CallPattern& self, const Tensors& arguments) {
            return self.matches(arguments);
          },
          "arguments"_a);
  nb::class_<TraceObject>(module, "_Trace")
      .def(
          "try_run",
          [](const TraceObject& self, const Tensors& arguments) -> std::optional<Tensors> {
            Trace::Binding binding = self.trace->bind(arguments, Trace::Match::Exactly);
            if (binding.mismatch) return std::nullopt;
            return self.trace->run(std::move(binding));
          },
          "arguments"_a);
  nb::class_<CaptureObject>(module, "_Capture")
      .def(
          "__init__",
          [](CaptureObject* self, bool runs, const Tensors& arguments, const nb::callable& complain,
             const WorkspaceObject& memory) {
            using Mode = graph::Recorder::Mode;
            new (self) CaptureObject{std::make_unique<graph::Capture>(
                runs ? Mode::Run : Mode::Dry, arguments,
                [complain](const std::string& reason) { complain(reason); }, memory.workspace)};
          },
          "runs"_a, "arguments"_a, "complain"_a, "workspace"_a)
      .def(
          "add_captured",
          [](const CaptureObject& self, const Tensor& tensor, const std::string& name) {
            self.open().recorder().capture(tensor, name);
          },
          "tensor"_a, "name"_a)
      .def(
          "interrupt",
          [](const CaptureObject& self, const std::string& reason) {
            self.open().recorder().interrupt(reason);
          },
          "reason"_a)
      .def(
          "finish",
          [](const CaptureObject& self, const Tensors& returned) {
            return self.open().finish(returned);
          },
          "returned"_a)
      .def("trace",
           [](const CaptureObject& self) {
             const std::shared_ptr<Trace>& trace = self.open().trace();
             return trace ? std::optional(TraceObject{trace}) : std::nullopt;
           })
      .def("has_escapes", [](const CaptureObject& self) { return !self.open().escaped().empty(); })
      .def("check_no_new_state",
           [](const CaptureObject& self) { graph::check_no_new_state(self.open()); })
      .def("close", [](CaptureObject& self) { self.capture.reset(); });
  module.def("_must_run_eagerly", graph::must_run_eagerly);
  module.def("_is_tracing", [] { return active_tracer() != nullptr; });
  module.def(
      "_interrupt_trace", [](const std::string& reason) { interrupt_trace(reason); }, "reason"_a);
  module.def("_stand_in_for", graph::stand_in_for, "example"_a, "device"_a);
  module.def(
      "_is_placeholder",
      [](const Tensor& tensor) { return tensor.impl().storage->is_placeholder(); }, "tensor"_a);
}

void bind_graph(nb::module_& module) {
  const auto text = [](const nb::bytes& encoded) {
    return std::string(encoded.c_str(), encoded.size());
  };
  nb::class_<Graph>(module, "_Graph")
      .def(
          "__init__",
          [](Graph* self, const TraceObject& trace, const Names& inputs, const Names& outputs,
             const std::string& structure) {
            new (self) Graph(graph::make_graph(*trace.trace, inputs, outputs, structure));
          },
          "trace"_a, "input_names"_a, "output_names"_a, "structure"_a)
      .def_static(
          "load", [=](const nb::bytes& path) { return Graph::load(text(path)); }, "path"_a)
      .def(
          "save", [=](const Graph& self, const nb::bytes& path) { self.save(text(path)); },
          "path"_a)
      .def("run", &Graph::operator(), "inputs"_a, "outputs"_a)
      .def("input_names", &Graph::input_names)
      .def("output_names", &Graph::output_names)
      .def("structure", [](const Graph& self) { return self.impl().structure; })
      .def("kernel_count", &Graph::kernel_count)
      .def("planned_bytes", &Graph::planned_bytes)
      .def("text", [](const Graph& self) { return to_string(self); })
      .def("dot", &Graph::dot)
      .def("decompose", &Graph::decompose)
      .def(
          "describe",
          [](const Graph& self, const std::string& op, const Names& kept) {
            return to_python(graph::describe_lowered(self.impl(), op, kept));
          },
          nb::sig("def describe(self, op: str, kept: collections.abc.Sequence[str]) -> dict[str, "
                  "typing.Any]"));
}

}  // namespace

void bind_compile(Binder& binder) {
  bind_capture(binder.module);
  bind_graph(binder.module);
  binder.tensor.def(
      "stop_fuse", [](const Tensor& self) -> Tensor { return self.stop_fuse(); },
      "Has a compiled function store these values, instead of fusing the ops before and after "
      "them. "
      "It returns the tensor itself.");
}

}  // namespace plait::python
