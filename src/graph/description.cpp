// Graphs as plain data. docs/graphs.md describes the format, which has to stay readable.

#include <algorithm>
#include <utility>

#include "core/copy.h"
#include "graph/dynamic/dynamic_trace.h"
#include "graph/ir_description.h"
#include "graph/named_trace.h"
#include "graph/passes.h"
#include "plait/ops/creation.h"

namespace plait::graph {
namespace {

using List = Checkpoint::List;
using Dict = Checkpoint::Dict;

/// Of all buffers together. It keeps the planner's sums from overflowing.
constexpr int64_t kMostBytes = int64_t{1} << 56;

/// The values that a graph in a file holds for an input that is no argument.
Tensor weight_for(const Source& source, std::string_view op) {
  PLAIT_CHECK_AS(NotImplementedError, source.kind != Source::Kind::Gradient,
                 "{}: a graph that reads a .grad from before the call cannot be stored; begin the "
                 "step with zero_grad()",
                 op);
  if (source.kind == Source::Kind::Captured) {
    PLAIT_CHECK(
        source.tensor.shape() == source.signature.shape &&
            source.tensor.dtype() == source.signature.dtype,
        "{}: expected a weight to be a {} tensor of shape {}, as when it was traced, but got a {} "
        "tensor of shape {}",
        op, source.signature.dtype, source.signature.shape, source.tensor.dtype(),
        source.tensor.shape());
    return source.tensor.detach();
  }
  const Tensor numbers = empty(source.signature.shape, {DType::Float64, Device()});
  PLAIT_CHECK(
      source.read({numbers.data_ptr_briefly<double>(), static_cast<size_t>(numbers.numel())}),
      "{}: expected the optimizer that was traced, with the same options switched on", op);
  return numbers;
}

/// `values` with the strides that the graph reads them by.
Tensor laid_out_as(const Ref& ref, const Tensor& values) {
  PLAIT_CHECK(values.shape() == ref.layout.shape && values.dtype() == ref.dtype,
              "expected a weight of shape {}, but got {}", ref.layout.shape, values.shape());
  if (ref.layout.is_contiguous() || values.impl().layout == ref.layout) return values;
  auto storage = std::make_shared<Storage>(ref.end_byte(), Device());
  copy_elements(backend_of(Device()), {storage->plain_buffer(), ref.dtype, ref.layout},
                {values.impl().storage->plain_buffer(), values.dtype(), values.impl().layout});
  return Tensor(std::make_shared<TensorImpl>(std::move(storage), ref.layout, ref.dtype));
}

/// The script's graph with only what the function returns as results, and every argument as an
/// input.
Recorded self_contained(const Script& script, std::string_view op) {
  Recorded recorded = script.forward;
  Ir& ir = recorded.ir;
  for (size_t i = 0; i < recorded.overlaps.size(); ++i) {
    PLAIT_CHECK_AS(NotImplementedError, recorded.overlaps[i].leader == i,
                   "{}: a graph that writes to tensors that share memory cannot be stored", op);
  }
  for (const Script::Effect& effect : script.effects) {
    PLAIT_CHECK_AS(NotImplementedError, !effect.data,
                   "{}: a graph that assigns a tensor's .data cannot be stored; write in place",
                   op);
  }
  std::vector<Ref> input_of(script.sources.size());
  for (size_t i = 0; i < ir.inputs.size(); ++i) input_of[recorded.sources[i]] = ir.inputs[i];
  const auto input_for = [&](size_t source) {
    if (!input_of[source].defined()) {
      const Signature& kind = script.sources[source].signature;
      const Layout layout{kind.shape, kind.strides};
      const BufferId buffer = ir.add({Buffer::Kind::Input, layout.extent() * itemsize(kind.dtype),
                                      kind.device, kind.shape, kind.dtype});
      input_of[source] = ir.inputs.emplace_back(Ref{buffer, kind.dtype, layout});
      recorded.sources.push_back(source);
    }
    return input_of[source];
  };
  for (size_t i = 0; i < script.sources.size(); ++i) {
    if (script.sources[i].kind == Source::Kind::Argument) input_for(i);
  }
  const Refs results = std::exchange(ir.results, {});
  for (const size_t place : script.returned) {
    const Script::Output& output = script.outputs[place];
    ir.results.push_back(output.kind == Script::Output::Kind::Source ? input_for(output.index)
                                                                     : results[output.index]);
  }
  remove_dead_code(ir);
  return recorded;
}

/// The description of `script`, which is `graph` at some sizes.
Checkpoint describe_static(const NamedTrace& graph, const Script& script, std::string_view op) {
  const Recorded recorded = self_contained(script, op);
  const Ir& ir = recorded.ir;
  for (const Buffer& buffer : ir.buffers) {
    PLAIT_CHECK_AS(NotImplementedError, buffer.device.is_cpu(),
                   "{}: expected a graph on the CPU, but got one on {}", op, buffer.device);
  }
  List inputs;
  for (size_t i = 0; i < ir.inputs.size(); ++i) {
    const Source& source = script.sources[recorded.sources[i]];
    const bool is_argument = source.kind == Source::Kind::Argument;
    inputs.emplace_back(
        Dict{{"ref", describe_ref(ir.inputs[i])},
             {"name", source.name},
             {is_argument ? "argument" : "values",
              is_argument ? Checkpoint(source.index) : Checkpoint(weight_for(source, op))}});
  }
  return Dict{
      {kVersionKey, kStaticVersion},
      {"input_names", List(graph.input_names.begin(), graph.input_names.end())},
      {"output_names", List(graph.output_names.begin(), graph.output_names.end())},
      {"structure", graph.structure},
      {"draws", script.draws.size()},
      {"nodes", list_of(ir.nodes, [&](const Node& node) { return describe_node(node, op); })},
      {"buffers", list_of(ir.buffers, describe_buffer)},
      {"inputs", std::move(inputs)},
      {"results", list_of(ir.results, describe_ref)}};
}

Checkpoint describe_by(const NamedTrace& graph, std::string_view op,
                       FunctionRef<Checkpoint(const Script&)> describe_one) {
  const TracePause own_work;
  return graph.dynamic ? graph.dynamic->describe(op, describe_one)
                       : describe_one(graph.trace->script());
}

}  // namespace

Checkpoint describe(const NamedTrace& graph, std::string_view op) {
  return describe_by(graph, op,
                     [&](const Script& script) { return describe_static(graph, script, op); });
}

Checkpoint describe_lowered(const NamedTrace& graph, std::string_view op,
                            const std::vector<std::string>& kept) {
  if (graph.is_loaded) return describe(graph, op);
  return describe_by(graph, op, [&](Script script) {
    decompose(script.forward.ir, kept);
    return describe_static(graph, script, op);
  });
}

Graph restore(const Checkpoint& description) {
  PLAIT_CHECK(description.is<Dict>() && description.contains(kVersionKey),
              "expected a file from Graph.save, but got another checkpoint");
  const auto version = description.at(kVersionKey).as<int64_t>();
  if (version == kDynamicVersion) return DynamicTrace::restore(description);
  PLAIT_CHECK(version == kStaticVersion, "expected format version {} or {}, but got {}",
              kStaticVersion, kDynamicVersion, version);
  return Graph(std::make_shared<NamedTrace>(restore_static(description)));
}

NamedTrace restore_static(const Checkpoint& description) {
  constexpr int64_t kMostDraws = int64_t{1} << 24;
  const TracePause own_work;
  const auto text = [](const Checkpoint& item) { return item.as<std::string>(); };
  NamedTrace graph{nullptr, vector_of(description.at("input_names"), text),
                   vector_of(description.at("output_names"), text),
                   text(description.at("structure")), true};

  Script script;
  script.draws.assign(number_below(description.at("draws"), kMostDraws), {default_generator(), {}});
  Ir& ir = script.forward.ir;
  ir.buffers = vector_of(description.at("buffers"), restore_buffer);
  int64_t total_bytes = 0;
  for (const Buffer& buffer : ir.buffers)
    total_bytes = number_below(total_bytes + buffer.bytes, kMostBytes);
  ir.nodes = vector_of(description.at("nodes"), restore_node);
  ir.results = vector_of(description.at("results"), restore_ref);
  const List& inputs = description.at("inputs").items();
  for (const Checkpoint& input : inputs) {
    const Ref& ref = ir.inputs.emplace_back(restore_ref(input.at("ref")));
    Buffer& buffer = ir.buffers[number_below(ref.buffer, std::ssize(ir.buffers))];
    PLAIT_CHECK(buffer.kind == Buffer::Kind::Temporary, "expected a buffer for each input");
    buffer.kind = Buffer::Kind::Input;
  }
  verify(ir, "load");
  restore_kernels(ir, description.at("nodes").items(), std::ssize(script.draws));

  const std::vector<int32_t> writes = count_writes(ir);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Ref& ref = ir.inputs[i];
    const Buffer& buffer = ir.buffers[ref.buffer];
    const bool is_whole_array =
        ref.dtype == buffer.dtype && ref.layout.shape == buffer.shape && ref.layout.is_contiguous();
    PLAIT_CHECK(ref.layout.offset == 0 && ref.end_byte() == buffer.bytes &&
                    (is_whole_array || !buffer.is_packed),
                "expected each input to fill its buffer");
    Source source{.signature = {ref.layout.shape, ref.layout.strides, ref.dtype},
                  .name = text(inputs[i].at("name"))};
    if (inputs[i].contains("argument")) {
      source.kind = Source::Kind::Argument;
      source.index = number_below(inputs[i].at("argument"), std::ssize(graph.input_names));
    } else {
      source.tensor = laid_out_as(ref, inputs[i].at("values").as<Tensor>());
    }
    script.sources.push_back(std::move(source));
    script.forward.sources.push_back(i);
    script.forward.is_written.push_back(writes[ref.buffer] > 0);
    script.forward.overlaps.push_back({i});
  }
  PLAIT_CHECK(graph.output_names.size() == ir.results.size() &&
                  std::ranges::all_of(ir.results, &Ref::defined),
              "expected a result for each output name");
  for (size_t i = 0; i < ir.results.size(); ++i) {
    script.outputs.push_back({Script::Output::Kind::Plain, i});
    script.returned.push_back(i);
  }
  graph.trace = std::make_shared<Trace>(std::move(script), std::make_shared<Workspace>());
  return graph;
}

}  // namespace plait::graph
