#include "graph/backward.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "autograd/engine.h"
#include "autograd/history.h"
#include "autograd/hooks.h"
#include "core/autocast_state.h"
#include "core/marker.h"
#include "graph/passes.h"
#include "ops/creation/copy.h"
#include "plait/function.h"
#include "plait/grad_mode.h"

namespace plait::graph {
namespace {

using Tensors = std::vector<Tensor>;

struct Obstacle {
  std::string reason;
};

/// Where gradients leave the function, and the roots that they go to.
struct Boundary {
  explicit Boundary(const Recorder& forward) {
    for (size_t i = 0; i < forward.roots().size(); ++i) {
      const Tensor& handle = forward.roots()[i].handle;
      if (!handle.requires_grad()) continue;
      const History& history = handle.impl().history;
      edges.push_back(history.edge ? history.edge : gradient_edge(handle));
      roots.push_back(i);
    }
  }

  std::vector<Edge> edges;
  std::vector<size_t> roots;
};

/// The function's own nodes behind `results`, each after those that it has edges to.
std::vector<const plait::Node*> nodes_behind(const Tensors& results, const Boundary& boundary) {
  std::unordered_set<const plait::Node*> seen;
  for (const Edge& edge : boundary.edges) seen.insert(edge.node.get());
  std::vector<const plait::Node*> nodes;
  const auto visit = [&](const plait::Node* node) {
    if (node != nullptr && seen.insert(node).second) nodes.push_back(node);
  };
  for (const Tensor& result : results) visit(grad_fn(result).get());
  for (size_t next = 0; next < nodes.size(); ++next) {
    for (const Edge& edge : nodes[next]->edges()) visit(edge.node.get());
  }
  std::ranges::sort(nodes, {}, &plait::Node::sequence);
  return nodes;
}

void check_unobserved(const plait::Node& node) {
  const auto has_any = [](const auto& list) { return list && !list->entries.empty(); };
  for (const plait::Node::Output& output : node.outputs()) {
    if (has_any(output.hooks) || !output.retainer.expired()) {
      throw Obstacle{"leaves a gradient hook or retain_grad() on a tensor that it computes"};
    }
  }
  const Tensor leaf = node.leaf();
  if (leaf.defined() && leaf.requires_grad() &&
      (has_any(leaf.impl().history.hooks) || has_any(leaf.impl().history.post_accumulate_hooks))) {
    throw Obstacle{"leaves a gradient hook on a tensor that it makes"};
  }
}

/// For each node beyond `nodes`, which results have a path to it. `nodes` are as `nodes_behind`
/// gives them.
std::unordered_map<const plait::Node*, std::valarray<bool>> find_senders(
    const Tensors& results, const std::vector<const plait::Node*>& nodes) {
  std::unordered_map<const plait::Node*, std::valarray<bool>> senders;
  const auto of = [&](const plait::Node* node) -> auto& {
    return senders.try_emplace(node, results.size()).first->second;
  };
  for (size_t i = 0; i < results.size(); ++i) of(grad_fn(results[i]).get())[i] = true;
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    for (const Edge& edge : (*node)->edges()) of(edge.node.get()) |= of(*node);
    senders.erase(*node);
  }
  return senders;
}

TracedBackward record_backward(const Recorder& forward, const Tensors& results) {
  const Boundary boundary(forward);
  const std::vector<const plait::Node*> nodes = nodes_behind(results, boundary);
  for (const plait::Node* node : nodes) check_unobserved(*node);
  const auto senders = find_senders(results, nodes);
  Tensors given;
  for (const Tensor& result : results) {
    given.push_back(placeholder(layout_like("backward", result, MemoryFormat::Preserve),
                                result.dtype(), result.device()));
  }

  const AutocastPause as_outside_the_call;
  Recorder recorder(
      given,
      [](const std::string& reason) { throw Obstacle{"has a backward pass that " + reason}; },
      forward.draws());
  recorder.allow_outer_nodes();
  const Tensors grads = autograd::gradients_at(boundary.edges, results, given);
  Backward backward;
  Refs refs;
  for (size_t i = 0; i < grads.size(); ++i) {
    if (!grads[i].defined()) continue;
    refs.push_back(recorder.result_for(grads[i]));
    backward.sources.push_back(boundary.roots[i]);
    backward.senders.push_back(senders.at(boundary.edges[i].node.get()));
  }
  for (const Recorder::Root& root : recorder.roots()) {
    if (root.source.reads_grad || root.writes_grad || root.has_moved() || root.source.read) {
      recorder.interrupt("uses or changes a tensor's .grad or .data");
    }
  }
  std::optional<Recorded> recorded = recorder.take(std::move(refs));
  if (!recorded) throw Obstacle{"has a backward pass that " + recorder.interruption().value()};
  backward.recorded = std::move(*recorded);
  backward.draws = recorder.draws();
  Tensors saved;
  for (const size_t source : backward.recorded.sources) {
    if (source < given.size()) {
      backward.gradients.push_back(source);
    } else {
      saved.push_back(recorder.roots()[source].handle);
    }
  }
  return {std::move(backward), std::move(saved)};
}

class CompiledFunction final : public autograd::Function {
 public:
  CompiledFunction(std::shared_ptr<CompiledBackward> backward, Tensors results, Tensors saved,
                   std::vector<RandomStream> streams)
      : backward_(std::move(backward)),
        results_(std::move(results)),
        saved_(std::move(saved)),
        streams_(std::move(streams)) {}

  std::string name() const override { return "CompiledFunction"; }

  Tensors forward(autograd::ForwardContext& context, const Tensors& /*inputs*/) override {
    context.saved = std::move(saved_);
    context.materialize_grads = false;
    return std::move(results_);
  }

  Tensors backward(const autograd::BackwardArguments& arguments) override {
    PLAIT_CHECK_AS(NotImplementedError, !is_grad_enabled(),
                   "backward: create_graph=True cannot go through the result of a "
                   "graph; trace the function that takes the gradient too");
    interrupt_trace("runs a backward pass through the result of a graph");
    const Backward& graph = backward_->graph;
    Tensors inputs;
    for (const size_t result : graph.gradients) inputs.push_back(arguments.grads[result]);
    inputs.insert(inputs.end(), arguments.saved.begin(), arguments.saved.end());
    std::vector<RandomStream> streams = streams_;
    while (streams.size() < graph.draws.size()) {
      streams.push_back(graph.draws[streams.size()].generator.next_stream());
    }
    Variants::Key key;
    for (const Tensor& grad : arguments.grads) key.push_back(grad.defined());
    key.insert(key.end(), arguments.needs_input_grad.begin(), arguments.needs_input_grad.end());
    return backward_->variants
        .find(graph.recorded.ir, key, [&](Ir& ir) { specialize(ir, arguments); })
        ->run(inputs, streams, *backward_->workspace);
  }

 private:
  /// Keeps only the gradients that this pass reaches and wants.
  void specialize(Ir& ir, const autograd::BackwardArguments& arguments) const {
    const Backward& graph = backward_->graph;
    std::vector<bool> arrive;
    for (const size_t result : graph.gradients) arrive.push_back(arguments.grads[result].defined());
    drop_absent_gradients(ir, arrive);
    for (size_t i = 0; i < ir.results.size(); ++i) {
      bool is_reached = false;
      for (size_t k = 0; k < arguments.grads.size(); ++k) {
        is_reached = is_reached || (arguments.grads[k].defined() && graph.senders[i][k]);
      }
      if (!is_reached || !arguments.needs_input_grad[i]) ir.results[i] = {};
    }
  }

  std::shared_ptr<CompiledBackward> backward_;
  Tensors results_;
  Tensors saved_;
  std::vector<RandomStream> streams_;
};

class Failure final : public plait::Node {
 public:
  Failure(const Tensor& result, std::shared_ptr<const std::string> message)
      : Node({}, {&result, 1}), message_(std::move(message)) {}

  std::string name() const override { return "CompiledFunctionBackward"; }
  TensorList backward(std::span<Tensor> /*grads*/, std::span<const bool> /*needs*/) override {
    throw Error(*message_);
  }

 private:
  std::shared_ptr<const std::string> message_;
};

}  // namespace

std::vector<bool> find_spent(const Recorder& forward, const Tensors& results) {
  std::unordered_set<const plait::Node*> spent;
  for (const plait::Node* node : nodes_behind(results, Boundary(forward))) {
    const auto is_spent = [&](const Edge& edge) { return spent.contains(edge.node.get()); };
    if (forward.has_released(*node) || std::ranges::any_of(node->edges(), is_spent))
      spent.insert(node);
  }
  std::vector<bool> flags;
  for (const Tensor& result : results) flags.push_back(spent.contains(grad_fn(result).get()));
  return flags;
}

TracedBackward trace_backward(const Recorder& forward, const Tensors& results) {
  try {
    TracedBackward traced = record_backward(forward, results);
    const Recorded& recorded = traced.backward->recorded;
    if (std::ranges::find(recorded.is_written, true) == recorded.is_written.end()) return traced;
    return {.obstacle = "has a backward pass that writes to a tensor from outside it"};
  } catch (const Obstacle& obstacle) {
    return {.obstacle = obstacle.reason};
  } catch (const std::exception& error) {
    const std::string_view message = error.what();
    return {.obstacle = fmt::format("has a backward pass that cannot be traced ({})",
                                    message.substr(message.rfind('\n') + 1))};
  }
}

Tensors attach(const std::shared_ptr<CompiledBackward>& backward, Tensors results,
               const Tensors& inputs, Tensors saved, std::vector<RandomStream> streams) {
  // The function's own ops have been checked, and it may have shared its weights itself.
  if (Marker* marker = active_marker) {
    for (const Tensor& result : results) marker->clear(result);
  }
  return autograd::call(std::make_unique<CompiledFunction>(backward, std::move(results),
                                                           std::move(saved), std::move(streams)),
                        inputs);
}

void attach_failure(const Tensor& result, std::shared_ptr<const std::string> message) {
  set_origin(result, {std::make_shared<Failure>(result, std::move(message))});
}

}  // namespace plait::graph
