// A step has many small loops of a few forms: casts of weights, running statistics and an
// optimizer's updates. Each waits until a node needs its result or its buffers, and then takes the
// other waiting loops of its form along, so that a device launches them as one.

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "core/key_bytes.h"
#include "graph/passes.h"

namespace plait::graph {
namespace {

/// A larger loop takes longer than a launch does, and would keep its memory for longer.
constexpr int64_t kMostElements = int64_t{1} << 22;
constexpr size_t kMostLoops = 32;

/// Equal for loops that differ only in their arrays and constants.
std::string form_of(const Ir& ir, const Loop& loop) {
  std::string bytes;
  const auto add = appender_to(bytes);
  add(loop.compute, ir.buffers[loop.outputs[0].buffer].device.index().value_or(0));
  for (const Instruction& step : loop.program.instructions) add(step.opcode, step.arguments);
  for (const Refs* refs : {&loop.inputs, &loop.outputs}) {
    for (const Ref& ref : *refs) add(ref.dtype);
  }
  return bytes;
}

class Bundler {
 public:
  explicit Bundler(Ir& ir)
      : ir_(ir),
        writes_(count_writes(ir)),
        readers_(ir.buffers.size()),
        writer_(ir.buffers.size(), kNone) {}

  void run() {
    std::vector<Node> nodes = std::exchange(ir_.nodes, {});
    std::vector<bool> is_written(ir_.buffers.size());
    // Those that need nothing of the graph wait from the start.
    for (Node& node : nodes) {
      bool is_free = is_small_loop(node);
      each_read(node, [&](const Ref& ref) { is_free = is_free && !is_written[ref.buffer]; });
      each_write(node, [&](const Ref& ref) {
        is_free = is_free && ir_.buffers[ref.buffer].kind == Buffer::Kind::Temporary &&
                  !ir_.buffers[ref.buffer].starts_undefined && writes_[ref.buffer] == 1;
        is_written[ref.buffer] = true;
      });
      if (is_free) hold(std::exchange(node, {}));
    }
    for (Node& node : nodes) {
      if (!node.kernel && !node.loop) continue;
      each_ref(node, [&](const Ref& ref) { release(writer_[ref.buffer]); });
      each_write(node, [&](const Ref& ref) {
        for (const int32_t bundle : std::exchange(readers_[ref.buffer], {})) release(bundle);
      });
      is_small_loop(node) ? hold(std::move(node)) : ir_.nodes.push_back(std::move(node));
    }
    for (int32_t bundle = 0; bundle < std::ssize(bundles_); ++bundle) release(bundle);
  }

 private:
  bool is_small_loop(const Node& node) const {
    return node.loop && !node.kernel && node.loop->reducer == Reducer::None &&
           node.loop->shape.product() <= kMostElements && can_be_joined(ir_, node);
  }

  void hold(Node node) {
    int32_t& open = open_.try_emplace(form_of(ir_, node.loop.value()), kNone).first->second;
    if (open == kNone || !bundles_[open].loop ||
        bundles_[open].companions.size() + 1 == kMostLoops) {
      open = static_cast<int32_t>(bundles_.size());
      bundles_.emplace_back();
    }
    each_read(node, [&](const Ref& ref) { readers_[ref.buffer].push_back(open); });
    each_write(node, [&](const Ref& ref) { writer_[ref.buffer] = open; });
    if (bundles_[open].loop) {
      bundles_[open].companions.push_back(std::move(node.loop.value()));
    } else {
      bundles_[open] = std::move(node);
    }
  }

  void release(int32_t bundle) {
    if (bundle != kNone && bundles_[bundle].loop)
      ir_.nodes.push_back(std::exchange(bundles_[bundle], {}));
  }

  Ir& ir_;
  std::vector<int32_t> writes_;
  /// Those that have been released are empty.
  std::vector<Node> bundles_;
  /// For each form, the bundle that takes more loops.
  std::map<std::string, int32_t> open_;
  /// For each buffer, the bundles that use it.
  std::vector<std::vector<int32_t>> readers_;
  std::vector<int32_t> writer_;
};

}  // namespace

void bundle_loops(Ir& ir) {
  // What comes before a failure must be done, and what comes after it must not.
  if (std::ranges::any_of(ir.nodes, &Node::has_effects)) return;
  if (has_joined_nodes(ir)) Bundler(ir).run();
}

}  // namespace plait::graph
