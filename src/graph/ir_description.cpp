#include "graph/ir_description.h"

#include <algorithm>
#include <utility>

#include "graph/attributes.h"
#include "graph/restore_kernel.h"

namespace plait::graph {
namespace {

using List = Checkpoint::List;
using Dict = Checkpoint::Dict;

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

}  // namespace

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

Checkpoint describe_buffer(const Buffer& buffer) {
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

Checkpoint describe_ir(const Ir& ir, std::string_view op) {
  return Dict{
      {"nodes", list_of(ir.nodes, [&](const Node& node) { return describe_node(node, op); })},
      {"buffers", list_of(ir.buffers, describe_buffer)},
      {"inputs", list_of(ir.inputs, describe_ref)},
      {"results", list_of(ir.results, describe_ref)}};
}

void resize_ir(Ir& ir, const Checkpoint& described) {
  const List& buffers = described.at("buffers").items();
  for (size_t i = 0; i < ir.buffers.size(); ++i) {
    const Buffer given = restore_buffer(buffers[i]);
    ir.buffers[i].bytes = given.bytes;
    ir.buffers[i].shape = given.shape;
  }
  ir.nodes = vector_of(described.at("nodes"), restore_node);
  ir.inputs = vector_of(described.at("inputs"), restore_ref);
  ir.results = vector_of(described.at("results"), restore_ref);
  verify(ir, "graph");
  restore_kernels(ir, described.at("nodes").items(), INT32_MAX);
}

}  // namespace plait::graph
