#pragma once

#include <optional>
#include <string>
#include <vector>

#include "distributed/spatial/local.h"
#include "graph/ir.h"
#include "plait/graph.h"
#include "tiled/axes.h"

namespace plait::tiled {

using graph::Buffer;
using graph::BufferId;
using graph::Loop;
using graph::Node;
using graph::Ref;
using graph::Refs;

/// A function's graph for the whole arrays. It writes no input, and never runs as it is.
struct Whole {
  /// What is known of a buffer beside the graph's own facts.
  struct Home {
    Axes axes{};
    /// For an input: all of it. Only an argument is read in parts.
    Ref input{};
    std::optional<size_t> argument{};
    /// Undefined for an input that an earlier pass computes.
    Tensor weight{};
  };

  graph::Ir ir;
  std::vector<Home> homes;

  /// Whether all of the buffer lies in memory during a run.
  bool is_resident(BufferId buffer) const {
    return ir.buffers[buffer].kind != Buffer::Kind::Temporary && !homes[buffer].argument;
  }
  Device device_of(const Ref& ref) const { return ir.buffers[ref.buffer].device; }
  /// A new buffer that has just the elements of a dense layout.
  Ref add(Buffer::Kind kind, const Layout& layout, DType dtype, Device device);
};

/// An op that stands in the way, known by its name and by the shape of its first result.
struct Obstacle {
  std::string op;
  Dims shape;
  /// Completes "the op ...".
  std::string reason;
  /// Its kernel's name, if its decomposition is made of reductions that passes can take.
  std::optional<std::string> reducing_kernel{};

  static Obstacle at(const Node& node, std::string reason);
};

/// A function, and what to call it with.
struct Subject {
  const TensorFunction& function;
  std::vector<Tensor> examples;
  Device device;

  /// The kernels with these names run as their decompositions.
  Whole trace(const std::vector<std::string>& decomposed) const;
  /// Calls the function again to throw from within the op, so that the error shows where that is.
  [[noreturn]] void refuse(const Obstacle& obstacle) const;
};

/// Null unless the node is that kernel.
template <typename Attributes>
const Attributes* attributes_if(const Node& node) {
  const std::optional<KernelUse> use = node.kernel ? node.kernel->kernel_use() : std::nullopt;
  const bool matches = use && use->name == Attributes::kName;
  return matches ? &distributed::attributes_of<Attributes>(*node.kernel) : nullptr;
}

inline const Refs& inputs_of(const Node& node) {
  return node.kernel ? node.inputs : node.loop.value().inputs;
}

inline const Refs& outputs_of(const Node& node) {
  return node.kernel ? node.outputs : node.loop.value().outputs;
}

inline int64_t bytes_of(const Ref& ref) { return ref.layout.numel() * itemsize(ref.dtype); }

inline Node copy_node(const Ref& destination, const Ref& source) {
  return {.name = "copy", .loop = Loop::copy(destination, source)};
}

}  // namespace plait::tiled
