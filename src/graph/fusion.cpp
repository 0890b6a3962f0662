// Fusion. It changes no value: the value between two loops is rounded as a store would round it,
// and no two instructions become one. Only the order of a sum follows the layouts that it reads.

#include <algorithm>
#include <numeric>
#include <utility>

#include "graph/passes.h"
#include "graph/splicing.h"

namespace plait::graph {
namespace {

/// The first few names of a chain of ops.
std::string joined(const std::string& first, const std::string& second) {
  constexpr size_t kLongest = 48;
  constexpr std::string_view kMore = "+...";
  if (first.ends_with(kMore)) return first;
  const std::string both = first + "+" + second;
  return both.size() <= kLongest ? both : first + std::string(kMore);
}

/// Goes through the nodes in order. A loop stays *open* until a node comes that it cannot be moved
/// past. A later loop that reads its results takes it in while it is open.
class LoopFuser {
 public:
  explicit LoopFuser(Ir& ir)
      : ir_(ir),
        last_read_(ir.buffers.size()),
        writer_(ir.buffers.size(), kNone),
        readers_(ir.buffers.size()),
        states_(ir.nodes.size(), State::Closed) {
    for (int32_t i = 0; i < std::ssize(ir.nodes); ++i) {
      each_read(ir.nodes[i], [&](const Ref& ref) { last_read_[ref.buffer] = i; });
    }
    for (const Refs* refs : {&ir.inputs, &ir.results}) {
      for (const Ref& ref : *refs) {
        if (ref.defined()) last_read_[ref.buffer] = static_cast<int32_t>(ir.nodes.size());
      }
    }
  }

  void run() {
    for (int32_t i = 0; i < std::ssize(ir_.nodes); ++i) visit(i);
    std::erase_if(ir_.nodes, [&](const Node& node) {
      return states_[&node - ir_.nodes.data()] == State::Gone;
    });
  }

 private:
  enum class State : uint8_t { Open, Closed, Gone };

  bool is_open(int32_t index) const { return index != kNone && states_[index] == State::Open; }
  void close(int32_t index) {
    if (is_open(index)) states_[index] = State::Closed;
  }

  void visit(int32_t index) {
    Node& node = ir_.nodes[index];
    // One that may fail has to do so in its turn, and alone.
    const bool fuses = node.loop && !node.has_effects;
    for (const Ref& input : fuses ? Refs(node.loop->inputs) : Refs()) {
      const int32_t producer = writer_[input.buffer];
      if (!is_open(producer)) continue;
      std::optional<Loop> fused = fuse(*ir_.nodes[producer].loop, *node.loop, input.buffer, index);
      if (!fused) {
        close(producer);
        continue;
      }
      node.loop = std::move(fused);
      node.name = joined(ir_.nodes[producer].name, node.name);
      ir_.nodes[producer] = {};
      states_[producer] = State::Gone;
    }

    each_ref(node, [&](const Ref& ref) { close(writer_[ref.buffer]); });
    each_write(node, [&](const Ref& ref) {
      for (const int32_t reader : std::exchange(readers_[ref.buffer], {})) close(reader);
    });
    if (node.origin != kNone) {
      for (; closed_ < index; ++closed_) close(closed_);
    }
    if (!fuses || node.loop->reducer != Reducer::None) return;
    states_[index] = State::Open;
    each_read(node, [&](const Ref& ref) { readers_[ref.buffer].push_back(index); });
    each_write(node, [&](const Ref& ref) { writer_[ref.buffer] = index; });
  }

  std::optional<Loop> fuse(const Loop& producer, const Loop& consumer, BufferId between,
                           int32_t position) const {
    const Ref* written = find_in_buffer(producer.outputs, between);
    const Ref* read = find_in_buffer(consumer.inputs, between);
    if (written == nullptr || read == nullptr || producer.compute != consumer.compute) {
      return std::nullopt;
    }
    std::optional<Loop> fused;
    if (auto first = reindexed(producer, written->layout, read->layout)) {
      fused = spliced(ir_, std::move(*first), consumer);
    } else if (consumer.reducer == Reducer::None) {
      if (auto second = reindexed(consumer, read->layout, written->layout)) {
        fused = spliced(ir_, producer, *second);
      }
    }
    if (!fused) return std::nullopt;
    drop_unread_outputs(*fused, producer, position);
    const bool fits =
        !fused->outputs.empty() && is_within_limits(*fused) &&
        (fused->reducer == Reducer::None || fused->outputs.size() == 1 ||
         (is_floating_point(fused->compute) && can_be_joined(ir_, {.name = {}, .loop = fused})));
    return fits ? fused : std::nullopt;
  }

  void drop_unread_outputs(Loop& fused, const Loop& producer, int32_t position) const {
    for (size_t k = fused.outputs.size(); k-- > 0;) {
      const BufferId buffer = fused.outputs[k].buffer;
      if (last_read_[buffer] <= position && find_in_buffer(producer.outputs, buffer) != nullptr) {
        drop_output(fused, k);
      }
    }
    fused.prune();
  }

  Ir& ir_;
  /// For each buffer.
  std::vector<int32_t> last_read_;
  std::vector<int32_t> writer_;
  std::vector<std::vector<int32_t>> readers_;
  /// For each node.
  std::vector<State> states_;
  /// No loop moves past a deferred op that may fail, so those before this are not open.
  int32_t closed_ = 0;
};

/// `loop` over the indices of the kernel's result, if it can run on each part of that as soon as
/// the part is done.
std::optional<Loop> as_epilogue(const Ir& ir, const Node& kernel, const Loop& loop) {
  const Ref& result = kernel.outputs[0];
  const Ref* read = find_in_buffer(loop.inputs, result.buffer);
  if (read == nullptr || loop.reducer != Reducer::None || ir.buffers[result.buffer].stops_fusion) {
    return std::nullopt;
  }
  std::optional<Loop> epilogue = reindexed(loop, read->layout, result.layout);
  const Loop producer{.program = {}, .outputs = {result}};
  return epilogue && keeps_indices_apart(producer, *epilogue) ? epilogue : std::nullopt;
}

}  // namespace

void fuse_loops(Ir& ir) { LoopFuser(ir).run(); }

void fuse_epilogues(Ir& ir) {
  // A layer's other gradients may come between a product and the loop that reads it.
  constexpr size_t kFarthest = 6;
  for (size_t i = 0; i < ir.nodes.size(); ++i) {
    Node& kernel = ir.nodes[i];
    if (kernel.loop || kernel.has_effects || !kernel.traits().takes_epilogue) continue;
    // There an epilogue would be a launch of its own, which could not join others.
    if (can_be_joined(ir, kernel)) continue;
    for (size_t j = i + 1; j < std::min(ir.nodes.size(), i + kFarthest); ++j) {
      Node& later = ir.nodes[j];
      bool spoils_inputs = false;
      bool uses_result = false;
      each_write(later, [&](const Ref& ref) {
        spoils_inputs = spoils_inputs || find_in_buffer(kernel.inputs, ref.buffer) != nullptr;
      });
      each_ref(later, [&](const Ref& ref) {
        uses_result = uses_result || ref.buffer == kernel.outputs[0].buffer;
      });
      if (spoils_inputs || later.has_effects || (uses_result && later.kernel)) break;
      if (!uses_result) continue;
      if (std::optional<Loop> epilogue = as_epilogue(ir, kernel, *later.loop)) {
        kernel.name = joined(kernel.name, later.name);
        kernel.loop = std::move(epilogue);
        later = std::exchange(kernel, {});
      }
      break;
    }
  }
  std::erase_if(ir.nodes, [](const Node& node) { return !node.kernel && !node.loop; });
}

}  // namespace plait::graph
