// What plait/_compile needs to capture calls and to repeat them.

#include <utility>

#include "binder.h"
#include "exchange/checkpoint_objects.h"
#include "graph/capture.h"
#include "graph/named_trace.h"
#include "overrides/overrides.h"

namespace plait::python {
namespace {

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
  nb::class_<WorkspaceObject>(module, "_Workspace")
      .def(Method("__init__(self)", constructor<WorkspaceObject>()));
  nb::class_<graph::CallPattern>(module, "_CallPattern")
      .def(Method("__init__(self, arguments)", constructor(+[](const Tensors& arguments) {
                    return graph::CallPattern(arguments);
                  })))
      .def(Method("matches(self, arguments)",
                  [](const graph::CallPattern& self, const Tensors& arguments) {
                    return self.matches(arguments);
                  }));
  nb::class_<TraceObject>(module, "_Trace")
      .def(Method("try_run(self, arguments)",
                  [](const TraceObject& self, const Tensors& arguments) -> std::optional<Tensors> {
                    Trace::Binding binding = self.trace->bind(arguments, Trace::Match::Exactly);
                    if (binding.mismatch) return std::nullopt;
                    return self.trace->run(std::move(binding));
                  }));
  nb::class_<CaptureObject>(module, "_Capture")
      .def(Method("__init__(self, runs, arguments, complain, workspace)",
                  constructor(+[](bool runs, const Tensors& arguments, const nb::callable& complain,
                                  const WorkspaceObject& memory) {
                    using Mode = graph::Recorder::Mode;
                    return CaptureObject{std::make_unique<graph::Capture>(
                        runs ? Mode::Run : Mode::Dry, arguments,
                        [complain](const std::string& reason) { complain(reason); },
                        memory.workspace)};
                  })))
      .def(Method("add_captured(self, tensor, name)",
                  [](const CaptureObject& self, const Tensor& tensor, const std::string& name) {
                    self.open().recorder().capture(tensor, name);
                  }))
      .def(Method("interrupt(self, reason)",
                  [](const CaptureObject& self, const std::string& reason) {
                    self.open().recorder().interrupt(reason);
                  }))
      .def(Method("finish(self, returned)",
                  [](const CaptureObject& self, const Tensors& returned) {
                    return self.open().finish(returned);
                  }))
      .def(Method("trace(self)",
                  [](const CaptureObject& self) {
                    const std::shared_ptr<Trace>& trace = self.open().trace();
                    return trace ? std::optional(TraceObject{trace}) : std::nullopt;
                  }))
      .def(Method("has_escapes(self)",
                  [](const CaptureObject& self) { return !self.open().escaped().empty(); }))
      .def(Method("check_no_new_state(self)",
                  [](const CaptureObject& self) { graph::check_no_new_state(self.open()); }))
      .def(Method("close(self)", [](CaptureObject& self) { self.capture.reset(); }));
  def(module, "_must_run_eagerly()",
      [] { return graph::must_run_eagerly() || !overrides_are_as_usual(); });
  def(module, "_is_tracing()", [] { return active_tracer() != nullptr; });
  def(module, "_interrupt_trace(reason)",
      [](const std::string& reason) { interrupt_trace(reason); });
  def(module, "_stand_in_for(example, device)", graph::stand_in_for);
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

void bind_compile(Binder& binder) {
  bind_capture(binder.module);
  bind_graph(binder.module);
  binder.method("stop_fuse(self)", &Tensor::stop_fuse,
                "Has a compiled function store these values, instead of fusing the ops before and "
                "after them. It returns the tensor itself.");
}

}  // namespace plait::python
