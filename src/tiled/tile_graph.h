#pragma once

#include <utility>
#include <vector>

#include "tiled/whole.h"

namespace plait::tiled {

/// A node that is to run after the first `position` nodes of the whole graph.
struct Wish {
  size_t position;
  Node node;
};

/// Elements in some boxes, of which no two touch.
class Region {
 public:
  void add(Box box);
  void clear() { boxes_.clear(); }
  const std::vector<Box>& boxes() const { return boxes_; }

 private:
  std::vector<Box> boxes_;
};

/// The parts of the whole graph's nodes and buffers that some wishes depend on. It is found by
/// going backwards, from what each node must give to what it then reads.
class TileGraph {
 public:
  /// An input of the graph: all of a resident buffer, or a box of an argument.
  struct Input {
    BufferId buffer;
    bool is_part = false;
    Box box{};
  };
  /// Its results are the first outputs of the wishes.
  struct Linked {
    graph::Ir ir;
    std::vector<Input> inputs;
  };

  TileGraph(const Whole& whole, std::vector<Wish> wishes);

  /// Of all the parts of buffers, whenever they live. It is a cheap measure of memory and of work.
  double bytes() const;
  /// The boxes of an argument that it reads.
  std::vector<Box> boxes_read(BufferId argument) const;
  /// A graph of its own, whose buffers hold only those parts.
  Linked link() const;

 private:
  /// What the nodes after the current one do with a buffer.
  struct Use {
    Region needed;
    Region held;
    DType dtype = DType::Float32;
  };

  void add(Node part);
  void add_parts_of(const Node& node);
  Buffer buffer_for(BufferId id, const Box& box) const;

  const Whole& whole_;
  std::vector<Use> uses_;
  /// From the last to the first.
  std::vector<Node> parts_;
  Refs results_;
};

}  // namespace plait::tiled
