// The passes that remove, share and move work.

#include "graph/passes.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "core/blocked.h"
#include "core/dispatch.h"
#include "core/key_bytes.h"
#include "core/tracer.h"
#include "graph/attributes.h"
#include "graph/running.h"
#include "plait/ops/creation.h"

namespace plait::graph {
namespace {

/// Whether nothing but `node` writes its outputs, and nothing outside the graph sees them.
bool owns_outputs(const Ir& ir, const Node& node, const std::vector<int32_t>& writes,
                  const std::vector<bool>& results) {
  bool owns = !node.has_effects && node.draw == kNone && node.call == kNone;
  each_write(node, [&](const Ref& ref) {
    const Buffer& buffer = ir.buffers[ref.buffer];
    owns = owns && buffer.kind == Buffer::Kind::Temporary && !buffer.starts_undefined &&
           writes[ref.buffer] == 1 && !results[ref.buffer];
  });
  return owns;
}

/// Bytes that are equal for two nodes if they compute the same, given the buffers' versions.
std::string fingerprint(const Ir& ir, const Node& node, const std::vector<int32_t>& versions) {
  std::string bytes;
  const auto add = appender_to(bytes);
  const auto add_layout = [&](const Ref& ref) {
    add(ref.dtype, ref.layout.offset, ref.layout.rank());
    for (int64_t d = 0; d < ref.layout.rank(); ++d) add(ref.layout.shape[d], ref.layout.strides[d]);
  };
  for (const Ref& ref : node.loop ? node.loop->inputs : node.inputs) {
    add(ref.buffer, ref.defined() ? versions[ref.buffer] : 0);
    add_layout(ref);
  }
  each_write(node, [&](const Ref& ref) {
    add(ir.buffers[ref.buffer].bytes);
    add_layout(ref);
  });
  if (node.kernel) {
    const KernelUse use = node.kernel->kernel_use().value();
    return bytes.append(use.name).append(to_text(describe_attributes(use)));
  }
  add(node.loop->compute, node.loop->reducer);
  for (const int64_t size : node.loop->shape) add(size);
  for (const int16_t output : node.loop->program.outputs) add(output);
  for (const Instruction& step : node.loop->program.instructions) {
    add(step.opcode, step.arguments, step.constant);
  }
  return bytes;
}

Loop zeros_in(const Ref& output) {
  return {{{{Opcode::Constant}}, {0}}, DType::Float32, output.layout.shape, {}, {}, {output}};
}

}  // namespace

void optimize(Ir& ir) {
  const TracePause own_work;
  const Eagerly constants_are_computed;
  for (const auto pass : {remove_dead_code, share_common_work, lower_to_loops, fold_constants,
                          remove_dead_code, assign_layouts, bypass_copies, advance_reductions,
                          fuse_loops, recompute_cheap_values, fuse_epilogues, join_uploads}) {
    pass(ir);
  }
  verify(ir, "compile");
  bundle_loops(ir);
}

void separate_overlaps(Ir& ir) {
  for (Node& node : std::exchange(ir.nodes, {})) {
    Refs& inputs = node.loop ? node.loop->inputs : node.inputs;
    const Refs& outputs = node.loop ? node.loop->outputs : node.outputs;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const bool can_overwrite =
          node.loop ? node.loop->reducer == Reducer::None : node.kernel->can_overwrite(i);
      const auto conflicts = [&](const Ref& output) {
        return inputs[i].may_overlap(output) && !(can_overwrite && inputs[i].is_same(output));
      };
      if (std::ranges::none_of(outputs, conflicts)) continue;
      const Ref copy = ir.add_like(inputs[i]);
      ir.nodes.push_back({.name = "copy", .loop = Loop::copy(copy, inputs[i])});
      inputs[i] = copy;
    }
    ir.nodes.push_back(std::move(node));
  }
}

void remove_dead_code(Ir& ir) {
  std::vector<bool> is_live = holds_result(ir);
  for (const Ref& input : ir.inputs) is_live[input.buffer] = true;
  std::vector<Node> nodes = std::exchange(ir.nodes, {});
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    bool is_needed = node->has_effects;
    each_write(*node, [&](const Ref& ref) { is_needed = is_needed || is_live[ref.buffer]; });
    if (!is_needed) continue;
    each_read(*node, [&](const Ref& ref) { is_live[ref.buffer] = true; });
    ir.nodes.push_back(std::move(*node));
  }
  std::ranges::reverse(ir.nodes);
  for (size_t i = 0; i < ir.buffers.size(); ++i) {
    if (!is_live[i]) ir.buffers[i].values = Tensor();
  }
}

void share_common_work(Ir& ir) {
  const std::vector<int32_t> writes = count_writes(ir);
  const std::vector<bool> results = holds_result(ir);
  std::vector<int32_t> versions(ir.buffers.size());
  std::vector<BufferId> twins(ir.buffers.size());
  std::iota(twins.begin(), twins.end(), 0);
  std::unordered_map<std::string, size_t> known;
  for (Node& node : std::exchange(ir.nodes, {})) {
    each_read(node, [&](Ref& ref) { ref.buffer = twins[ref.buffer]; });
    if (owns_outputs(ir, node, writes, results) && (node.loop || node.kernel->kernel_use())) {
      const auto [first, is_new] =
          known.try_emplace(fingerprint(ir, node, versions), ir.nodes.size());
      if (!is_new) {
        const Node& earlier = ir.nodes[first->second];
        const Ref* twin = earlier.loop ? earlier.loop->outputs.data() : earlier.outputs.data();
        each_write(node, [&](const Ref& ref) {
          ir.buffers[twin->buffer].stops_fusion |= ir.buffers[ref.buffer].stops_fusion;
          twins[ref.buffer] = (twin++)->buffer;
        });
        continue;
      }
    }
    each_write(node, [&](const Ref& ref) { ++versions[ref.buffer]; });
    ir.nodes.push_back(std::move(node));
  }
}

void fold_constants(Ir& ir) {
  // Larger ones would stay in memory for good, and are often cheaper to compute than to read.
  constexpr int64_t kMostBytes = int64_t{1} << 20;
  int64_t budget = 32 * kMostBytes;
  const std::vector<int32_t> writes = count_writes(ir);
  const std::vector<bool> results = holds_result(ir);
  std::vector<Place> places(ir.buffers.size());
  std::erase_if(ir.nodes, [&](const Node& node) {
    bool folds = owns_outputs(ir, node, writes, results);
    int64_t bytes = 0;
    each_read(node, [&](const Ref& ref) {
      folds = folds && ir.buffers[ref.buffer].kind == Buffer::Kind::Constant;
    });
    each_write(node, [&](const Ref& ref) {
      const Buffer& buffer = ir.buffers[ref.buffer];
      folds = folds && !buffer.stops_fusion && !buffer.device.is_meta();
      bytes += buffer.bytes;
    });
    if (!folds || bytes > std::min(kMostBytes, budget)) return false;
    budget -= bytes;
    each_write(node, [&](const Ref& ref) {
      Buffer& buffer = ir.buffers[ref.buffer];
      buffer.kind = Buffer::Kind::Constant;
      buffer.is_packed = false;
      buffer.values = empty(buffer.bytes / itemsize(buffer.dtype), {buffer.dtype, buffer.device});
    });
    each_ref(node, [&](const Ref& ref) { places[ref.buffer] = Place::of(ir.buffers[ref.buffer]); });
    run_node(ir, node, places, {});
    return true;
  });
}

void assign_layouts(Ir& ir) {
  const auto physical = [&](const Ref& ref) -> std::optional<Layout> {
    const Buffer& buffer = ir.buffers[ref.buffer];
    if (!buffer.is_packed || ref.layout.numel() == 0) return ref.layout;
    if (ref.dtype != buffer.dtype) return std::nullopt;
    return channels_last_layout(ref.layout, ImageShape::of(buffer.shape));
  };
  // Eager unpacks such a buffer when it meets the view. Here its producer writes it unpacked.
  for (const Node& node : ir.nodes) {
    each_ref(node, [&](const Ref& ref) {
      if (!physical(ref)) ir.buffers[ref.buffer].is_packed = false;
    });
  }
  for (Node& node : ir.nodes) each_ref(node, [&](Ref& ref) { ref.layout = physical(ref).value(); });
}

void drop_absent_gradients(Ir& ir, const std::vector<bool>& arrive) {
  enum Source : uint8_t { kAbsent = 1, kPresent = 2 };
  std::vector<int> sources(ir.buffers.size());
  std::vector<Node> nodes = std::exchange(ir.nodes, {});
  for (size_t i = 0; i < arrive.size(); ++i) {
    const Ref input = ir.inputs[i];
    sources[input.buffer] = arrive[i] ? kPresent : kAbsent;
    if (arrive[i]) continue;
    // A node that also reads a gradient that did arrive finds zeros here.
    ir.inputs[i].buffer = ir.add(ir.buffers[input.buffer]);
    ir.buffers[input.buffer].kind = Buffer::Kind::Temporary;
    ir.nodes.push_back({.name = "zero", .loop = zeros_in(input)});
  }
  for (Node& node : nodes) {
    int found = 0;
    each_read(node, [&](const Ref& ref) { found |= sources[ref.buffer]; });
    each_write(node, [&](const Ref& ref) { sources[ref.buffer] |= found; });
    if (found != kAbsent) {
      ir.nodes.push_back(std::move(node));
      continue;
    }
    each_write(
        node, [&](const Ref& ref) { ir.nodes.push_back({.name = "zero", .loop = zeros_in(ref)}); });
  }
}

}  // namespace plait::graph
