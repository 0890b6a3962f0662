// Passes that spare a device's memory. None changes a value.

#include <algorithm>
#include <numeric>
#include <utility>

#include "graph/passes.h"
#include "graph/splicing.h"

namespace plait::graph {
namespace {

/// Who uses each buffer.
struct Uses {
  explicit Uses(const Ir& ir)
      : is_result(holds_result(ir)),
        readers(ir.buffers.size()),
        writers(ir.buffers.size()),
        written_bytes(ir.buffers.size()) {
    for (int32_t i = 0; i < std::ssize(ir.nodes); ++i) {
      each_read(ir.nodes[i], [&](const Ref& ref) { readers[ref.buffer].push_back(i); });
      each_write(ir.nodes[i], [&](const Ref& ref) {
        writers[ref.buffer].push_back(i);
        written_bytes[ref.buffer] += ref.layout.numel() * itemsize(ref.dtype);
      });
    }
  }

  /// Whether each of its elements is written exactly once.
  bool is_filled_once(const Ir& ir, BufferId id) const {
    const Buffer& buffer = ir.buffers[id];
    return buffer.kind == Buffer::Kind::Temporary && !buffer.starts_undefined &&
           !buffer.stops_fusion && written_bytes[id] == buffer.bytes;
  }
  /// The node that writes all of it, if there is just one.
  int32_t maker_of(const Ir& ir, BufferId id) const {
    return is_filled_once(ir, id) && writers[id].size() == 1 ? writers[id][0] : kNone;
  }
  bool has_one_use(BufferId id) const { return readers[id].size() == 1 && !is_result[id]; }
  /// Whether no node from `first` to `last` writes it.
  bool is_steady(BufferId id, int32_t first, int32_t last) const {
    const auto next = std::ranges::lower_bound(writers[id], first);
    return next == writers[id].end() || *next > last;
  }

  std::vector<bool> is_result;
  /// In order, once for each ref.
  std::vector<std::vector<int32_t>> readers;
  std::vector<std::vector<int32_t>> writers;
  std::vector<int64_t> written_bytes;
};

bool is_copy(const Node& node) {
  return node.loop && !node.kernel && node.loop->reducer == Reducer::None &&
         node.loop->program.instructions.size() == 1 && node.loop->inputs.size() == 1 &&
         node.loop->outputs.size() == 1;
}

/// Returns whether there was a copy to skip. It may be a cast from a half type if `takes_halves`.
bool read_before_copy(const Ir& ir, const Uses& uses, int32_t reader, Ref& input,
                      bool takes_halves) {
  const int32_t maker = uses.maker_of(ir, input.buffer);
  if (maker == kNone || !is_copy(ir.nodes[maker])) return false;
  const Ref& source = ir.nodes[maker].loop.value().inputs[0];
  const Ref& copy = ir.nodes[maker].loop.value().outputs[0];
  Layout moved = copy.layout;
  moved.offset = source.layout.offset;
  const bool widens = takes_halves && is_half(source.dtype) && copy.dtype == DType::Float32;
  if (!(widens || source.dtype == copy.dtype) || input.dtype != copy.dtype ||
      !moved.addresses_same_elements(source.layout) ||
      !uses.is_steady(source.buffer, maker, reader)) {
    return false;
  }
  input.buffer = source.buffer;
  input.dtype = source.dtype;
  input.layout.offset += source.layout.offset - copy.layout.offset;
  return true;
}

/// Returns whether there was a copy to take out.
bool write_past_copy(Ir& ir, const Uses& uses, Ref& output) {
  if (uses.maker_of(ir, output.buffer) == kNone || !uses.has_one_use(output.buffer)) return false;
  Node& reader = ir.nodes[uses.readers[output.buffer][0]];
  if (!is_copy(reader)) return false;
  const Ref& read = reader.loop->inputs[0];
  const Ref& written = reader.loop->outputs[0];
  const bool narrows = read.dtype == DType::Float32 && is_half(written.dtype);
  if (read.dtype != output.dtype || !(narrows || written.dtype == read.dtype) ||
      !uses.is_filled_once(ir, written.buffer) ||
      ir.buffers[written.buffer].device != ir.buffers[output.buffer].device) {
    return false;
  }
  const std::optional<Loop> copy = reindexed(*reader.loop, read.layout, output.layout);
  if (!copy) return false;
  output = copy->outputs[0];
  reader = {};
  return true;
}

int64_t distinct_bytes(const Ref& ref) {
  return std::min(ref.layout.numel(), ref.layout.extent()) * itemsize(ref.dtype);
}

bool is_cheap(const Program& program) {
  constexpr size_t kMostInstructions = 24;
  const auto is_function = [](const Instruction& step) {
    return (step.opcode >= Opcode::Exp && step.opcode <= Opcode::Lgamma) ||
           (step.opcode >= Opcode::Atan2 && step.opcode <= Opcode::Polygamma) ||
           step.opcode == Opcode::Pow || step.opcode == Opcode::Fmod;
  };
  return program.instructions.size() <= kMostInstructions &&
         std::ranges::none_of(program.instructions, is_function);
}

void recompute(Ir& ir, Uses& uses, int32_t index, const Ref& read) {
  const int32_t maker = uses.maker_of(ir, read.buffer);
  if (maker == kNone || ir.nodes[maker].kernel || ir.nodes[maker].has_effects) return;
  Loop& producer = ir.nodes[maker].loop.value();
  Loop& consumer = ir.nodes[index].loop.value();
  const Ref* written = find_in_buffer(producer.outputs, read.buffer);
  if (written == nullptr || written->layout.shape != producer.shape ||
      producer.compute != consumer.compute || written->dtype != read.dtype) {
    return;
  }
  const size_t output = written - producer.outputs.data();
  Loop part{{producer.program.instructions, {producer.program.outputs[output]}},
            producer.compute,
            producer.shape,
            Reducer::None,
            producer.inputs,
            {*written}};
  part.prune();
  const std::optional<Loop> again = reindexed(part, written->layout, read.layout);
  if (!again || !is_cheap(part.program)) return;
  int64_t added = 0;
  for (const Ref& input : again->inputs) {
    if (!uses.is_steady(input.buffer, maker, index)) return;
    const auto is_same = [&](const Ref& other) { return other.is_same(input); };
    if (std::ranges::none_of(consumer.inputs, is_same)) added += distinct_bytes(input);
  }
  const bool spares_store = uses.has_one_use(read.buffer);
  if (added >= distinct_bytes(read) * (spares_store ? 2 : 1)) return;
  std::optional<Loop> joined = spliced(ir, *again, consumer);
  if (!joined) return;
  drop_output(*joined, find_in_buffer(joined->outputs, read.buffer) - joined->outputs.data());
  if (!is_within_limits(*joined)) return;
  for (const Ref& input : consumer.inputs) std::erase(uses.readers[input.buffer], index);
  consumer = std::move(*joined);
  for (const Ref& input : consumer.inputs) uses.readers[input.buffer].push_back(index);
  if (spares_store && producer.outputs.size() > 1) drop_output(producer, output);
}

}  // namespace

bool has_joined_nodes(const Ir& ir) {
  return std::ranges::any_of(ir.nodes, [&](const Node& node) { return can_be_joined(ir, node); });
}

void bypass_copies(Ir& ir) {
  const Uses before(ir);
  for (int32_t i = 0; i < std::ssize(ir.nodes); ++i) {
    Node& node = ir.nodes[i];
    if (!node.traits().reads_halves) continue;
    const bool is_joined = can_be_joined(ir, node);
    each_read(node, [&](Ref& input) {
      while (read_before_copy(ir, before, i, input, is_joined)) {
      }
    });
  }
  remove_dead_code(ir);
  if (!has_joined_nodes(ir)) return;
  const Uses uses(ir);
  for (Node& node : ir.nodes) {
    if (!node.traits().writes_anywhere || !can_be_joined(ir, node)) continue;
    for (Ref& output : node.outputs) {
      while (write_past_copy(ir, uses, output)) {
      }
    }
  }
  std::erase_if(ir.nodes, [](const Node& node) { return !node.kernel && !node.loop; });
}

void advance_reductions(Ir& ir) {
  if (!has_joined_nodes(ir)) return;
  const Uses uses(ir);
  // For each node, the one that it is to follow.
  std::vector<int32_t> leaders(ir.nodes.size());
  for (int32_t i = 0; i < std::ssize(ir.nodes); ++i) {
    const Node& node = ir.nodes[i];
    leaders[i] = i;
    if (!node.loop || node.loop->reducer == Reducer::None || node.has_effects ||
        !can_be_joined(ir, node) || uses.maker_of(ir, node.loop->outputs[0].buffer) != i) {
      continue;
    }
    int32_t latest = kNone;
    each_read(node, [&](const Ref& ref) {
      const std::vector<int32_t>& writers = uses.writers[ref.buffer];
      const auto later = std::ranges::lower_bound(writers, i);
      if (later != writers.begin()) latest = std::max(latest, leaders[*(later - 1)]);
    });
    if (latest != kNone) leaders[i] = latest;
  }
  std::vector<int32_t> order(ir.nodes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int32_t i) { return leaders[i]; });
  std::vector<Node> nodes = std::exchange(ir.nodes, {});
  for (const int32_t i : order) ir.nodes.push_back(std::move(nodes[i]));
}

void recompute_cheap_values(Ir& ir) {
  Uses uses(ir);
  for (int32_t i = 0; i < std::ssize(ir.nodes); ++i) {
    const Node& node = ir.nodes[i];
    if (!node.loop || node.has_effects) continue;
    for (const Ref& input : Refs(node.loop->inputs)) recompute(ir, uses, i, input);
  }
  remove_dead_code(ir);
}

}  // namespace plait::graph
