#include "core/node.h"

#include <atomic>
#include <utility>

#include "core/deferral.h"
#include "core/split.h"

namespace plait {
namespace {

std::atomic<uint64_t> nodes_made = 0;

std::optional<uint64_t> outermost_scope(const Edges& edges) {
  std::optional<uint64_t> outermost;
  for (const Edge& edge : edges) {
    if (edge && (!outermost || edge.node->scope() < *outermost)) outermost = edge.node->scope();
  }
  return outermost;
}

}  // namespace

Node::Node(Edges edges, TensorSpan outputs, uint64_t scope)
    : edges_(std::move(edges)),
      sequence_(nodes_made.fetch_add(1, std::memory_order_relaxed)),
      scope_(outermost_scope(edges_).value_or(scope)),
      is_lazy_(lazy_mode().defers) {
  for (const Tensor& output : outputs) {
    outputs_.push_back({output.shape(), output.dtype(), output.device(), placement_of(output)});
  }
  if (!outputs_.empty() && !outputs_[0].device.is_cpu()) {
    stream_ = backend_of(outputs_[0].device).current_stream();
  }
}

Node::~Node() {
  // Holding each node here keeps whatever else its successor held of it from freeing it.
  SmallVector<std::shared_ptr<Node>, 8> held;
  const auto cut = [&](Edges& edges) {
    for (Edge& edge : edges) {
      if (edge) held.push_back(std::move(edge.node));
    }
  };
  cut(edges_);
  while (!held.empty()) {
    const std::shared_ptr<Node> node = std::move(held.back());
    held.pop_back();
    if (node.use_count() == 1) cut(node->edges_);
  }
}

void set_origin(const Tensor& tensor, Edge edge) {
  History& history = tensor.impl().history;
  if (history.retains_grad) {
    if (history.edge) history.edge.node->outputs()[history.edge.output].retainer.reset();
    if (edge) edge.node->outputs()[edge.output].retainer = tensor.shared_impl();
  }
  history.edge = std::move(edge);
  ++history.revision;
}

Tensor credited_to(std::string_view op, Tensor result) {
  if (const Edge& origin = result.impl().history.edge) origin.node->op_name = op;
  return result;
}

}  // namespace plait
