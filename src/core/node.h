#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "core/op.h"
#include "plait/tensor.h"

namespace plait {

class Holdings;
class HookList;
class Node;
class Placement;

/// One output of a node: the place where a tensor's gradient is sent.
struct Edge {
  std::shared_ptr<Node> node;
  uint32_t output = 0;

  explicit operator bool() const { return node != nullptr; }
};

using Edges = SmallVector<Edge, 3>;

/// A step of the backward graph. It turns the gradients of its outputs into those of its inputs.
class Node {
 public:
  struct Output {
    Dims shape;
    DType dtype;
    Device device;
    /// Null unless the tensor is split over ranks.
    std::shared_ptr<const Placement> placement{};
    /// The tensor that keeps this gradient, if `retain_grad` was called on it.
    std::weak_ptr<TensorImpl> retainer{};
    std::shared_ptr<HookList> hooks{};
  };

  /// `edges` has one entry for each input, empty where no gradient is wanted.
  /// The scope is the outermost of the edges', or `scope` if there are none.
  Node(Edges edges, TensorSpan outputs, uint64_t scope = 0);
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  /// Frees the nodes behind this one in a loop, so the depth of a graph does not matter.
  virtual ~Node();

  virtual std::string name() const = 0;
  /// The op that users know this step as, if it is one of `apply`'s. See `credited_to`.
  std::string_view op_name;
  /// `grads` is undefined for outputs that got no gradient, and the node may move from it.
  virtual TensorList backward(std::span<Tensor> grads, std::span<const bool> needs) = 0;
  virtual void release_saved() {}
  /// The tensor whose `grad` this node adds to, if that is what it does and the tensor still
  /// exists.
  virtual Tensor leaf() const { return {}; }
  /// Whether `backward` is the user's own.
  virtual bool is_custom() const { return false; }
  /// Shows what this node holds, other than its edges and hooks.
  virtual void show(Holdings& /*holdings*/) {}
  /// Where the program made this node. It is kept only while anomalies are being detected.
  std::unique_ptr<std::string> trace;

  const Edges& edges() const { return edges_; }
  std::span<Output> outputs() { return outputs_; }
  std::span<const Output> outputs() const { return outputs_; }
  /// Larger than that of every node that this one has an edge to.
  uint64_t sequence() const { return sequence_; }
  /// The outermost scope that wants gradients from here: 0 for the program itself, or else the
  /// number of a `func::grad` or `func::vjp`. Outside that, the outputs require no gradient.
  uint64_t scope() const { return scope_; }
  /// The stream on which the first output was computed.
  int stream() const { return stream_; }
  /// Whether its op was deferred, so that a backward pass through it is to be deferred too.
  bool is_lazy() const { return is_lazy_; }

 private:
  Edges edges_;
  SmallVector<Output, 1> outputs_;
  uint64_t sequence_;
  uint64_t scope_;
  int stream_ = 0;
  bool is_lazy_;
};

/// Makes `edge` the origin of the tensor's values, and moves a `retain_grad` request along.
void set_origin(const Tensor& tensor, Edge edge);

/// Names the last step of a composite op after that op, so that a mean does not print as a
/// division. `op` must outlive the graph, and `result` must be new.
Tensor credited_to(std::string_view op, Tensor result);

}  // namespace plait
