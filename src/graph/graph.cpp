#include "plait/graph.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "graph/capture.h"
#include "graph/dynamic/dynamic_trace.h"
#include "graph/named_trace.h"
#include "io/format.h"

namespace plait {
namespace {

using Names = std::vector<std::string>;
using Tensors = std::vector<Tensor>;

std::string listed(const Names& names) {
  std::string text;
  for (const std::string& name : names) text += (text.empty() ? "" : ", ") + io::quote(name);
  return "[" + text + "]";
}

/// Finds the places of names.
class Index {
 public:
  Index(std::string_view what, const Names& names) : what_(what), names_(names) {
    for (const std::string& name : names) places_.emplace(name, places_.size());
  }

  size_t operator[](const std::string& name) const {
    const auto found = places_.find(name);
    PLAIT_CHECK_AS(ValueError, found != places_.end(),
                   "graph: expected one of the {} {}, but got {}", what_, listed(names_),
                   io::quote(name));
    return found->second;
  }

 private:
  std::string_view what_;
  const Names& names_;
  std::unordered_map<std::string_view, size_t> places_;
};

Names completed(std::string_view what, Names names, size_t count) {
  if (names.empty()) {
    while (names.size() < count) names.push_back(std::to_string(names.size()));
  }
  PLAIT_CHECK_AS(
      ValueError,
      names.size() == count && std::unordered_set(names.begin(), names.end()).size() == count,
      "trace: expected {} distinct {} names, but got {}", count, what, listed(names));
  return names;
}

}  // namespace

void graph::name_arguments(Script& script, const Names& names) {
  for (Source& source : script.sources) {
    if (source.kind == Source::Kind::Argument) source.name = names[source.index];
  }
}

Graph graph::make_graph(Script script, Names input_names, Names output_names,
                        std::string structure) {
  input_names =
      completed("input", std::move(input_names),
                std::ranges::count(script.sources, Source::Kind::Argument, &Source::kind));
  output_names = completed("output", std::move(output_names), script.returned.size());
  name_arguments(script, input_names);
  return Graph(std::make_shared<NamedTrace>(
      NamedTrace{std::make_shared<Trace>(std::move(script), std::make_shared<Workspace>()),
                 std::move(input_names), std::move(output_names), std::move(structure)}));
}

Graph trace(const TensorFunction& function, const Tensors& examples, const TraceOptions& options) {
  const auto capture = [&](const Tensors& inputs) {
    return graph::capture(function, inputs, options.device);
  };
  const Graph traced =
      graph::make_graph(capture(examples), options.input_names, options.output_names, "");
  return graph::make_dynamic(traced, capture, examples, options.dynamic);
}

const Names& Graph::input_names() const { return impl_->input_names; }

const Names& Graph::output_names() const { return impl_->output_names; }

Tensors Graph::operator()(const Tensors& inputs, const Names& outputs) const {
  PLAIT_CHECK_AS(TypeError, inputs.size() == input_names().size(),
                 "graph: expected the {} inputs {}, but got {}", input_names().size(),
                 listed(input_names()), inputs.size());
  std::vector<size_t> places;
  std::vector<bool> wanted;
  if (!outputs.empty()) {
    const Index index("outputs", output_names());
    wanted.resize(output_names().size());
    for (const std::string& name : outputs) wanted[places.emplace_back(index[name])] = true;
  }
  interrupt_trace("runs a Graph");
  const graph::DynamicTrace* dynamic = impl_->dynamic.get();
  const std::shared_ptr<graph::Trace> trace =
      dynamic != nullptr
          ? dynamic->trace_for(dynamic->variables().read("graph", inputs, input_names()))
          : impl_->trace;
  graph::Trace::Binding binding = trace->bind(inputs);
  PLAIT_CHECK(!binding.mismatch, "graph: {}", binding.mismatch.value());
  Tensors results = trace->run(std::move(binding), wanted);
  if (outputs.empty()) return results;
  Tensors chosen;
  for (const size_t place : places) chosen.push_back(results[place]);
  return chosen;
}

Tensors Graph::run(const StateDict& inputs, const Names& outputs) const {
  const Index index("inputs", input_names());
  Tensors ordered(input_names().size());
  for (const auto& [name, tensor] : inputs) {
    PLAIT_CHECK_AS(TypeError, !std::exchange(ordered[index[name]], tensor).defined(),
                   "graph: expected each input once, but got {} twice", io::quote(name));
  }
  return (*this)(ordered, outputs);
}

int64_t Graph::kernel_count() const { return std::ssize(impl_->trace->executable()->ir().nodes); }

int64_t Graph::planned_bytes() const { return impl_->trace->executable()->planned_bytes(); }

Graph Graph::decompose() const {
  PLAIT_CHECK_AS(NotImplementedError, !impl_->is_loaded,
                 "decompose: expected a traced graph, but got one from a file; decompose it before "
                 "saving it");
  auto result = std::make_shared<graph::NamedTrace>(*impl_);
  result->trace = impl_->trace->decomposed();
  if (impl_->dynamic) result->dynamic = impl_->dynamic->decomposed();
  return Graph(std::move(result));
}

void Graph::save(const std::string& path) const {
  plait::save(graph::describe(*impl_, "save"), path);
}

Graph Graph::load(const std::string& path) {
  const Checkpoint description = plait::load(path);
  try {
    return graph::restore(description);
  } catch (const OutOfMemoryError&) {
    throw;
  } catch (const Error& error) {
    fail("load: '{}' holds no graph that this release can run: {}", path, error.what());
  }
}

}  // namespace plait
