#pragma once

#include <optional>
#include <vector>

#include "tiled/collectors.h"
#include "tiled/tile_graph.h"

namespace plait::tiled {

/// A tensor that a pass computes tile by tile.
struct Target {
  /// A pointwise loop that gives all of it.
  Wish wish;
  /// Unless this is null, it gets the tiles, and its results fill these inputs of later passes.
  MakeCollector collector{};
  Refs kept{};
  /// Otherwise it is this output of the function.
  size_t output = 0;

  const Dims& shape() const { return wish.node.loop.value().shape; }
};

struct Limits {
  int64_t memory;
  /// A node stays within the tiles if one element of its results depends on fewer bytes than this.
  int64_t reach;
};

/// A graph in which whatever depends on all of an array is an input, which an earlier pass makes.
struct Schedule {
  Whole whole;
  /// The last one gives the function's outputs.
  std::vector<std::vector<Target>> passes{};
  int64_t kept_bytes = 0;
  /// The node that needs the most of what could not be kept.
  std::optional<Obstacle> obstacle{};

  /// Without limits, there is a single pass.
  static Schedule of(Whole whole, std::optional<Limits> limits);
};

/// Gives "1.5 MB".
std::string in_megabytes(double bytes);

}  // namespace plait::tiled
