// Graphs as plain data. docs/graphs.md describes the format, which has to stay readable.

#include <algorithm>
#include <utility>

#include "core/copy.h"
#include "graph/attributes.h"
#include "graph/named_trace.h"
#include "graph/passes.h"
#include "graph/restore_kernel.h"
#include "plait/ops/creation.h"

namespace plait::graph {
namespace {

using List = Checkpoint::List;
using Dict = Checkpoint::Dict;

constexpr const char* kVersionKey = "plait.graph";
constexpr int64_t kVersion = 1;
/// Of all buffers together. It keeps the planner's sums from overflowing.
constexpr int64_t kMostBytes = int64_t{1} << 56;

List list_of(const auto& items, const auto& convert) {
  List list;
  for (const auto& item : items) list.push_back(convert(item));
  return list;
}

template <typename Convert>
auto vector_of(const Checkpoint& list, const Convert& convert) {
  std::vector<std::decay_t<decltype(convert(list))>> items;
  for (const Checkpoint& item : list.items()) items.push_back(convert(item));
  return items;
}

int64_t number_below(const Checkpoint& saved, int64_t end) {
  const auto number = saved.as<int64_t>();
  PLAIT_CHECK(number >= 0 && number < end, "expected a number below {}, but got {}", end, number);
  return number;
}

Checkpoint describe_ref(const Ref& ref) {
  if (!ref.defined()) return {};
  return List{ref.buffer, ref.dtype, ref.layout.shape, ref.layout.strides, ref.layout.offset};
}

Ref restore_ref(const Checkpoint& saved) {
  if (saved.is<Checkpoint::None>()) return {};
  const List& items = saved.items();
  PLAIT_CHECK(items.size() == 5, "expected 5 items for a ref, but got {}", items.size());
  // The verifier bounds only the strides and offsets that lead to an element.
  constexpr int64_t kEnd = int64_t{1} << 60;
  for (const int64_t stride : items[3].as<Dims>()) number_below(stride, kEnd);
  return {static_cast<BufferId>(number_below(items[0], INT32_MAX)),
          items[1].as<DType>(),
          {items[2].as<Dims>(), items[3].as<Dims>(), number_below(items[4], kEnd)}};
}

Checkpoint describe_instruction(const Instruction& step) {
  List items = {std::string(to_string(step.opcode))};
  if (step.opcode == Opcode::Constant) items.emplace_back(step.constant);
  const int count = step.opcode == Opcode::Input ? 1 : arity(step.opcode);
  items.insert(items.end(), step.arguments.begin(), step.arguments.begin() + count);
  return items;
}

Instruction restore_instruction(const Checkpoint& saved) {
  const List& items = saved.items();
  for (int code = 0; code < kOpcodeCount && !items.empty(); ++code) {
    Instruction step{static_cast<Opcode>(code)};
    if (to_string(step.opcode) != items[0].as<std::string>() ||
        std::ssize(items) != 1 + std::max(1, arity(step.opcode))) {
      continue;
    }
    if (step.opcode == Opcode::Constant) return {step.opcode, {}, items[1].as<double>()};
    for (size_t i = 1; i < items.size(); ++i) {
      step.arguments[i - 1] = static_cast<int16_t>(number_below(items[i], INT16_MAX));
    }
    return step;
  }
  fail("expected a known instruction");
}

Checkpoint describe_node(const Node& node, std::string_view op) {
  if (node.loop) {
    const Loop& loop = *node.loop;
    return Dict{{"name", node.name},
                {"inputs", list_of(loop.inputs, describe_ref)},
                {"outputs", list_of(loop.outputs, describe_ref)},
                {"program", list_of(loop.program.instructions, describe_instruction)},
                {"values", List(loop.program.outputs.begin(), loop.program.outputs.end())},
                {"compute", loop.compute},
                {"shape", loop.shape},
                {"reducer", static_cast<int>(loop.reducer)}};
  }
  const std::optional<KernelUse> use = node.kernel->kernel_use();
  PLAIT_CHECK_AS(NotImplementedError, use, "{}: a graph that uses '{}' cannot be stored", op,
                 node.name);
  return Dict{{"name", node.name},
              {"inputs", list_of(node.inputs, describe_ref)},
              {"outputs", list_of(node.outputs, describe_ref)},
              {"kernel", std::string(use->name)},
              {"attributes", describe_attributes(*use)},
              {"draw", node.draw == kNone ? Checkpoint() : Checkpoint(node.draw)},
              {"has_effects", node.has_effects}};
}

/// A kernel's op is left out, since it can only be made once the refs are verified.
Node restore_node(const Checkpoint& saved) {
  Node node{saved.at("name").as<std::string>()};
  Refs inputs = vector_of(saved.at("inputs"), restore_ref);
  Refs outputs = vector_of(saved.at("outputs"), restore_ref);
  if (!saved.contains("kernel")) {
    const auto place = [](const Checkpoint& item) {
      return static_cast<int16_t>(number_below(item, INT16_MAX));
    };
    node.loop = {
        {vector_of(saved.at("program"), restore_instruction), vector_of(saved.at("values"), place)},
        saved.at("compute").as<DType>(),
        saved.at("shape").as<Dims>(),
        static_cast<Reducer>(number_below(saved.at("reducer"), static_cast<int>(Reducer::Max) + 1)),
        std::move(inputs),
        std::move(outputs)};
    return node;
  }
  node.inputs = std::move(inputs);
  node.outputs = std::move(outputs);
  node.has_effects = saved.at("has_effects").as<bool>();
  return node;
}

void restore_kernels(Ir& ir, const List& saved_nodes, int64_t draws) {
  for (size_t i = 0; i < ir.nodes.size(); ++i) {
    Node& node = ir.nodes[i];
    if (node.loop) continue;
    const Checkpoint& saved = saved_nodes[i];
    std::unique_ptr<Op> op =
        restore_kernel(ir, node, saved.at("kernel").as<std::string>(), saved.at("attributes"));
    if (op->random_stream() != nullptr) {
      node.draw = static_cast<int32_t>(number_below(saved.at("draw"), draws));
    }
    node.kernel = std::move(op);
  }
}

Checkpoint describe_buffer(const Buffer& buffer, std::string_view op) {
  PLAIT_CHECK_AS(NotImplementedError, buffer.device.is_cpu(),
                 "{}: expected a graph on the CPU, but got one on {}", op, buffer.device);
  Dict entries{{"bytes", buffer.bytes}, {"shape", buffer.shape}, {"dtype", buffer.dtype}};
  if (buffer.is_packed) entries.emplace_back("packed", true);
  if (buffer.format) entries.emplace_back("format", static_cast<int>(*buffer.format));
  if (buffer.values.defined()) entries.emplace_back("values", buffer.values);
  if (buffer.starts_undefined) entries.emplace_back("starts_undefined", true);
  if (buffer.stops_fusion) entries.emplace_back("stops_fusion", true);
  return entries;
}

Buffer restore_buffer(const Checkpoint& saved) {
  Buffer buffer{.bytes = number_below(saved.at("bytes"), int64_t{1} << 48),
                .shape = saved.at("shape").as<Dims>(),
                .dtype = saved.at("dtype").as<DType>(),
                .is_packed = saved.contains("packed"),
                .starts_undefined = saved.contains("starts_undefined"),
                .stops_fusion = saved.contains("stops_fusion"),
                .hides_writes = false};
  check_shape("load", buffer.shape);
  PLAIT_CHECK(buffer.bytes % itemsize(buffer.dtype) == 0, "expected buffers of whole elements");
  if (saved.contains("format")) {
    buffer.format = static_cast<Format>(
        number_below(saved.at("format"), static_cast<int>(Format::NC1HWC0) + 1));
  }
  PLAIT_CHECK(!(buffer.is_packed || buffer.format) ||
                  (buffer.bytes == buffer.shape.product() * itemsize(buffer.dtype) &&
                   (!buffer.is_packed || (buffer.shape.rank() > 2 && buffer.bytes > 0))),
              "expected a packed buffer to be one array");
  if (saved.contains("values")) {
    buffer.kind = Buffer::Kind::Constant;
    buffer.values = saved.at("values").as<Tensor>();
  }
  return buffer;
}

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
  if (ref.layout.is_contiguous()) return values;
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

}  // namespace

Checkpoint describe(const NamedTrace& graph, std::string_view op) {
  const TracePause own_work;
  const Script& script = graph.trace->script();
  const Recorded recorded = self_contained(script, op);
  const Ir& ir = recorded.ir;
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
      {kVersionKey, kVersion},
      {"input_names", List(graph.input_names.begin(), graph.input_names.end())},
      {"output_names", List(graph.output_names.begin(), graph.output_names.end())},
      {"structure", graph.structure},
      {"draws", script.draws.size()},
      {"buffers",
       list_of(ir.buffers, [&](const Buffer& buffer) { return describe_buffer(buffer, op); })},
      {"inputs", std::move(inputs)},
      {"nodes", list_of(ir.nodes, [&](const Node& node) { return describe_node(node, op); })},
      {"results", list_of(ir.results, describe_ref)}};
}

Checkpoint describe_lowered(const NamedTrace& graph, std::string_view op,
                            const std::vector<std::string>& kept) {
  if (graph.is_loaded) return describe(graph, op);
  Script script = graph.trace->script();
  decompose(script.forward.ir, kept);
  NamedTrace lowered = graph;
  lowered.trace = std::make_shared<Trace>(std::move(script), nullptr);
  return describe(lowered, op);
}

Graph restore(const Checkpoint& description) {
  constexpr int64_t kMostDraws = int64_t{1} << 24;
  const TracePause own_work;
  PLAIT_CHECK(description.is<Dict>() && description.contains(kVersionKey),
              "expected a file from Graph.save, but got another checkpoint");
  const auto version = description.at(kVersionKey).as<int64_t>();
  PLAIT_CHECK(version == kVersion, "expected format version {}, but got {}", kVersion, version);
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
  return Graph(std::make_shared<NamedTrace>(std::move(graph)));
}

}  // namespace plait::graph
