// The backward pass. Nodes are numbered as they are made, so running them from the newest to the
// oldest is a topological order, and needs no recursion.

#include "autograd/engine.h"

#include <algorithm>
#include <limits>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "autograd/accumulate.h"
#include "autograd/anomaly.h"
#include "autograd/history.h"
#include "autograd/hooks.h"
#include "autograd/scope.h"
#include "autograd/streams.h"
#include "core/arrival.h"
#include "core/deferral.h"
#include "core/host.h"
#include "core/split.h"
#include "core/tracer.h"
#include "ops/transform_rules.h"
#include "plait/autocast.h"
#include "plait/autograd.h"
#include "plait/ops/complex.h"
#include "plait/ops/creation.h"
#include "plait/ops/reduction.h"

namespace plait::autograd {
namespace {

thread_local bool in_partial_pass = false;
thread_local bool in_nested_pass = false;
/// Null outside `backward`.
thread_local std::vector<Ending>* endings = nullptr;

/// Undoes the broadcasting and promotion that the forward op applied to this tensor.
Tensor conform(Tensor grad, const Edge& edge) {
  const Node::Output& wanted = edge.node->outputs()[edge.output];
  if (grad.is_complex() && !is_complex(wanted.dtype)) grad = real(grad);
  if (grad.shape() != wanted.shape) grad = sum_to_size(grad, wanted.shape);
  if (grad.dtype() != wanted.dtype) grad = grad.to(wanted.dtype);
  // The gradient of an expanded tensor is about to be summed, which its tiles can do where they
  // are.
  const bool stays = is_split_tensor(grad) && edge.node->op_name == "expand" && !wanted.hooks &&
                     wanted.retainer.expired();
  if (!stays) grad = placed(std::move(grad), wanted.placement.get());
  return grad.device() == wanted.device ? grad : grad.to(wanted.device);
}

void await_arrivals(TensorSpan grads) {
  for (const Tensor& grad : grads) {
    if (grad.defined()) await_arrival(*grad.impl().storage);
  }
}

/// Those of the node's outputs and inputs, so that the zeros in its gradients are split too.
Proposals::List placements_around(const Node& node) {
  Proposals::List placements;
  const auto add = [&](const Node::Output& tensor) {
    if (tensor.placement && !node.is_custom()) placements.push_back(tensor.placement);
  };
  std::ranges::for_each(node.outputs(), add);
  for (const Edge& edge : node.edges()) {
    if (edge) add(edge.node->outputs()[edge.output]);
  }
  return placements;
}

std::vector<Edge> roots_of(std::string_view caller, const std::vector<Tensor>& outputs) {
  std::vector<Edge> roots;
  for (const Tensor& output : outputs) {
    roots.push_back(gradient_edge(output));
    PLAIT_CHECK(roots.back(),
                "{}: element {} of tensors does not require grad and does not have a grad_fn",
                caller, roots.size() - 1);
  }
  return roots;
}

class BackwardPass {
 public:
  BackwardPass(std::string_view caller, std::vector<Edge> roots, const BackwardOptions& options,
               const std::vector<Edge>& boundary)
      : caller_(caller),
        retains_graph_(options.retain_graph.value_or(options.create_graph)),
        mode_(options.create_graph),
        roots_(std::move(roots)) {
    for (const Edge& edge : boundary) boundary_.insert(edge.node.get());
    discover();
  }

  BackwardPass(std::string_view caller, const std::vector<Tensor>& outputs,
               const std::vector<Tensor>& gradients, const BackwardOptions& options,
               const std::vector<Edge>& boundary = {})
      : BackwardPass(caller, roots_of(caller, outputs), options, boundary) {
    PLAIT_CHECK(gradients.empty() || gradients.size() == outputs.size(),
                "{}: expected one gradient for each of {} tensors, but got {}", caller,
                outputs.size(), gradients.size());
    start([&](size_t i) {
      return first_gradient(outputs[i], gradients.empty() ? Tensor() : gradients[i]);
    });
  }

  /// Gives each root its gradient.
  void start(FunctionRef<Tensor(size_t)> gradient) {
    for (size_t i = 0; i < roots_.size(); ++i) {
      streams_.await(*roots_[i].node);
      send(roots_[i], gradient(i));
    }
  }

  BackwardPass(const BackwardPass&) = delete;
  BackwardPass& operator=(const BackwardPass&) = delete;
  ~BackwardPass() { in_partial_pass = was_in_partial_pass_; }

  /// Fills the `grad()` of every leaf, and of every tensor that retains it.
  void run_all() { run(true); }
  /// Call it once nothing more is done with the gradients.
  void finish() const { streams_.rejoin(); }

  /// Runs only what leads to `inputs`, and returns their gradients; undefined where none arrives.
  /// With `fills_retained`, the other tensors on the way get theirs if they retain it.
  std::vector<Tensor> run_to(const std::vector<Tensor>& inputs, bool fills_retained) {
    std::vector<Edge> edges;
    for (const Tensor& input : inputs) {
      edges.push_back(gradient_edge(input));
      PLAIT_CHECK(edges.back(),
                  "{}: One of the differentiated Tensors does not require grad: input {}", caller_,
                  edges.size() - 1);
    }
    return run_to(edges, fills_retained);
  }

  std::vector<Tensor> run_to(const std::vector<Edge>& inputs, bool fills_retained) {
    captured_.resize(inputs.size());
    restricted_ = true;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto found = tasks_.find(inputs[i].node.get());
      if (found != tasks_.end()) found->second.captures.push_back({inputs[i].output, i});
    }
    for (auto node = order_.rbegin(); node != order_.rend(); ++node) {
      const Edges& edges = (*node)->edges();
      tasks_[*node].runs =
          !boundary_.contains(*node) &&
          std::any_of(edges.begin(), edges.end(), [&](const Edge& edge) { return wants(edge); });
    }
    run(fills_retained);
    return std::move(captured_);
  }

  /// For the pass of a `func::grad` or `func::vjp`: its number.
  std::optional<uint64_t> scope;

 private:
  struct Capture {
    uint32_t output;
    size_t position;
  };
  struct Task {
    SmallVector<Tensor, 1> grads;
    std::vector<Capture> captures;
    bool runs = true;
    bool is_put_off = false;
    /// The sequence number of the oldest node with an edge to this one.
    uint64_t last_sender = std::numeric_limits<uint64_t>::max() / 2;

    bool captures_output(size_t output) const {
      return std::any_of(captures.begin(), captures.end(),
                         [&](const Capture& capture) { return capture.output == output; });
    }
  };

  Tensor first_gradient(const Tensor& output, const Tensor& given) const {
    if (given.defined()) {
      PLAIT_CHECK(given.shape() == output.shape(),
                  "{}: Mismatch in shape: expected a gradient of shape {}, but got {}", caller_,
                  output.shape(), given.shape());
      PLAIT_CHECK(
          given.is_complex() == output.is_complex(),
          "{}: expected a gradient that is complex only if the output is, but got {} for {}",
          caller_, given.dtype(), output.dtype());
      return given;
    }
    PLAIT_CHECK(!output.is_complex(),
                "{}: grad can be implicitly created only for real scalar outputs, but got {}",
                caller_, output.dtype());
    PLAIT_CHECK(output.numel() == 1,
                "{}: grad can be implicitly created only for scalar outputs, but got shape {}",
                caller_, output.shape());
    return ones_like(output);
  }

  void discover() {
    const auto visit = [&](const Edge& edge) -> Task& {
      const auto [task, is_new] = tasks_.try_emplace(edge.node.get());
      if (is_new) order_.push_back(edge.node.get());
      return task->second;
    };
    for (const Edge& root : roots_) visit(root);
    for (size_t next = 0; next < order_.size(); ++next) {
      const Node& node = *order_[next];
      if (boundary_.contains(&node)) continue;
      for (const Edge& edge : node.edges()) {
        if (!edge) continue;
        uint64_t& last_sender = visit(edge).last_sender;
        last_sender = std::min(last_sender, node.sequence());
      }
    }
    // A leaf's node may date from an earlier graph. It runs once its gradient is complete all the
    // same, so that its hooks are not late, and the gradient is not held until the end.
    std::vector<std::pair<uint64_t, Node*>> ranked;
    ranked.reserve(order_.size());
    for (Node* node : order_) {
      const bool is_leaf = node->leaf().defined();
      ranked.emplace_back(is_leaf ? 2 * tasks_[node].last_sender : 2 * node->sequence() + 1, node);
    }
    std::sort(ranked.begin(), ranked.end(), [](const auto& a, const auto& b) {
      return a.first != b.first ? a.first > b.first : a.second->sequence() > b.second->sequence();
    });
    for (size_t i = 0; i < ranked.size(); ++i) order_[i] = ranked[i].second;
  }

  bool wants(const Edge& edge) {
    if (!edge || !restricted_) return static_cast<bool>(edge);
    const Task& task = tasks_[edge.node.get()];
    return task.runs || !task.captures.empty();
  }

  void send(const Edge& edge, Tensor grad) {
    SmallVector<Tensor, 1>& grads = tasks_[edge.node.get()].grads;
    grads.resize(edge.node->outputs().size());
    grad = conform(std::move(grad), edge);
    Tensor& total = grads[edge.output];
    total = total.defined() ? add_gradients(std::move(total), std::move(grad)) : std::move(grad);
  }

  void run(bool fills_retained) {
    if (!lazy_mode().defers && std::ranges::any_of(order_, &Node::is_lazy)) {
      const Lazy as_the_forward_pass;
      return run(fills_retained);
    }
    // Otherwise gradients, and the state that optimizers make of them, could be left without
    // values.
    run_fallible();
    in_partial_pass = restricted_;
    // Casts hold their leaves, which would pile up in a training loop that never leaves autocast.
    clear_autocast_cache();
    const Arrivals arrivals;
    std::vector<Node*> later;
    for (Node* node : order_) {
      Task& task = tasks_[node];
      if (task.is_put_off || put_off_if_waiting(*node, task)) {
        later.push_back(node);
      } else {
        run_node(*node, task, fills_retained);
      }
    }
    for (Node* node : later) {
      Task& task = tasks_[node];
      // A gradient can become a leaf's without a copy only once it has arrived.
      await_arrivals(task.grads);
      run_node(*node, task, fills_retained);
    }
    arrivals.finish();
  }

  /// A node whose gradient is still on its way from other ranks runs last, if all that it holds up
  /// is a chain to one leaf, such as a weight's transpose and cast.
  bool put_off_if_waiting(const Node& node, const Task& task) {
    if (std::ranges::none_of(task.grads, is_arriving)) return false;
    std::vector<Node*> chain;
    for (const Node* last = &node; !boundary_.contains(last); last = chain.back()) {
      const size_t before = chain.size();
      for (const Edge& edge : last->edges()) {
        if (edge) chain.push_back(edge.node.get());
      }
      if (chain.size() > before + 1) return false;
      if (chain.size() == before) break;
    }
    // Split tensors communicate, which all ranks must do in one order.
    const auto is_split = [](const Node* link) {
      return std::ranges::any_of(link->outputs(),
                                 [](const auto& out) { return out.placement != nullptr; });
    };
    if (is_split(&node) || std::ranges::any_of(chain, is_split)) return false;
    for (Node* link : chain) tasks_[link].is_put_off = true;
    return true;
  }

  void run_node(Node& node, Task& task, bool fills_retained) {
    // The user's function may act, or give a gradient, although it gets none.
    if (node.is_custom() && task.runs && !boundary_.contains(&node)) {
      task.grads.resize(node.outputs().size());
    }
    if (task.grads.empty()) return;
    host().check_interrupt();
    streams_.await(node);
    std::optional<Promptly> for_the_users_code;
    if (node.is_custom() || std::ranges::any_of(node.outputs(), [](const Node::Output& output) {
          return output.hooks != nullptr;
        })) {
      await_arrivals(task.grads);
      for_the_users_code.emplace();
    }
    if (Tracer* tracer = active_tracer(); tracer != nullptr && task.runs) {
      tracer->run_backward(node, retains_graph_);
    }
    for (size_t i = 0; i < task.grads.size() && (scope || !boundary_.contains(&node)); ++i) {
      if (task.grads[i].defined() && (task.runs || task.captures_output(i))) {
        run_gradient_hooks(node, i, task.grads[i], scope);
      }
    }
    for (const Capture& capture : task.captures) {
      captured_[capture.position] = task.grads[capture.output];
    }
    if (fills_retained && task.runs) fill_retained(node, task);
    if (task.runs) step(node, task.grads);
    task.grads.clear();
  }

  static void fill_retained(const Node& node, const Task& task) {
    for (size_t i = 0; i < task.grads.size(); ++i) {
      const Tensor retainer(node.outputs()[i].retainer.lock());
      if (retainer.defined() && task.grads[i].defined() && !task.captures_output(i)) {
        accumulate_into_grad(retainer, task.grads[i]);
      }
    }
  }

  void step(Node& node, SmallVector<Tensor, 1>& grads) {
    const Edges& edges = node.edges();
    SmallVector<bool, 8> needs;
    for (const Edge& edge : edges) needs.push_back(wants(edge));
    TensorList results = [&] {
      const Proposals like_its_tensors(placements_around(node));
      return anomaly_detection().enabled ? watched_backward(node, grads, needs)
                                         : node.backward(grads, needs);
    }();
    // Dropped first, so that a gradient passed straight through can be added to in place.
    grads.clear();
    if (!retains_graph_) node.release_saved();
    for (size_t i = 0; i < std::min(results.size(), edges.size()); ++i) {
      if (needs[i] && results[i].defined()) send(edges[i], std::move(results[i]));
    }
  }

  std::string_view caller_;
  bool retains_graph_;
  GradMode mode_;
  bool was_in_partial_pass_ = in_partial_pass;
  /// These keep the whole graph alive during the pass.
  std::vector<Edge> roots_;
  std::vector<Node*> order_;
  std::unordered_map<Node*, Task> tasks_;
  /// The pass neither runs these nor looks behind them.
  std::unordered_set<const Node*> boundary_;
  bool restricted_ = false;
  std::vector<Tensor> captured_;
  ForwardStreams streams_;
};

void accumulate(const std::vector<Tensor>& outputs, const std::vector<Tensor>& gradients,
                const BackwardOptions& options, const std::vector<Tensor>& inputs) {
  BackwardPass pass("backward", outputs, gradients, options);
  if (inputs.empty()) {
    pass.run_all();
    return pass.finish();
  }
  std::vector<Tensor> distinct;
  for (const Tensor& input : inputs) {
    const auto is_input = [&](const Tensor& other) { return input.is_same(other); };
    if (std::none_of(distinct.begin(), distinct.end(), is_input)) distinct.push_back(input);
  }
  std::vector<Tensor> grads = pass.run_to(distinct, true);
  for (size_t i = 0; i < distinct.size(); ++i) {
    if (!grads[i].defined()) continue;
    accumulate_into_grad(distinct[i], std::move(grads[i]));
    run_post_accumulate_hooks(distinct[i]);
  }
  pass.finish();
}

}  // namespace

bool is_in_partial_pass() { return in_partial_pass; }
bool is_in_nested_pass() { return in_nested_pass; }

std::vector<Tensor> gradients_at(const std::vector<Edge>& boundary,
                                 const std::vector<Tensor>& outputs,
                                 const std::vector<Tensor>& gradients) {
  return BackwardPass("backward", outputs, gradients, {.retain_graph = true}, boundary)
      .run_to(boundary, false);
}

std::vector<Tensor> gradients_at(const std::vector<Edge>& boundary, std::vector<Edge> roots,
                                 const std::vector<Tensor>& gradients, bool create_graph,
                                 uint64_t scope) {
  BackwardPass pass("vjp", std::move(roots), {true, create_graph}, boundary);
  pass.scope = scope;
  pass.start([&](size_t i) { return gradients[i]; });
  std::vector<Tensor> grads = pass.run_to(boundary, false);
  pass.finish();
  return grads;
}

void after_backward(Ending ending) { endings->push_back(std::move(ending)); }

void backward(const std::vector<Tensor>& outputs, const std::vector<Tensor>& gradients,
              const BackwardOptions& options, const std::vector<Tensor>& inputs) {
  PLAIT_CHECK(innermost_scope() == nullptr && std::ranges::none_of(outputs, is_batched) &&
                  std::ranges::none_of(gradients, is_batched),
              "backward: cannot be called within func.grad, func.vjp or vmap; use func.grad or "
              "autograd.grad, which change no .grad");
  if (endings != nullptr) {
    const bool was_nested = std::exchange(in_nested_pass, true);
    const std::shared_ptr<void> reset(nullptr,
                                      [=](void* /*none*/) { in_nested_pass = was_nested; });
    return accumulate(outputs, gradients, options, inputs);
  }
  std::vector<Ending> own;
  endings = &own;
  size_t ended = 0;
  try {
    accumulate(outputs, gradients, options, inputs);
    endings = nullptr;
    while (ended < own.size()) own[ended++](true);
  } catch (...) {
    endings = nullptr;
    while (ended < own.size()) own[ended++](false);
    throw;
  }
}

std::vector<Tensor> grad(const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs,
                         const std::vector<Tensor>& gradients, const GradOptions& options) {
  PLAIT_CHECK(!inputs.empty(), "grad: expected at least one input, but got none");
  BackwardPass pass("grad", outputs, gradients, {options.retain_graph, options.create_graph});
  std::vector<Tensor> grads = pass.run_to(inputs, false);
  pass.finish();
  for (size_t i = 0; i < grads.size(); ++i) {
    PLAIT_CHECK(grads[i].defined() || options.allow_unused,
                "grad: input {} appears to not have been used in the graph; pass allow_unused=True "
                "if that is intended",
                i);
  }
  return grads;
}

}  // namespace plait::autograd

void plait::Tensor::backward(const Tensor& gradient, const BackwardOptions& options) const {
  autograd::backward({*this}, {gradient}, options);
}
