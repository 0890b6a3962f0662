#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "distributed/box.h"
#include "plait/distributed/group.h"

namespace plait {
namespace distributed {

/// A set of a grid's axes: bit `a` stands for axis `a`.
using Axes = unsigned;

/// What the copies of a Mesh share.
struct Grid {
  Dims shape;
  Dims coordinates;
  Group group;
  /// For each set of axes, the ranks that differ from this one only along those, row-major.
  std::vector<Group> lines;
  /// Whether there are other ranks, outside a dry run.
  bool is_connected = false;
  /// How often the ranks have called `wrap` together, which is without a shape.
  mutable int64_t joint_wraps = 0;

  /// The rank within `lines[axes]`, by default within `group`.
  int rank_at(const Dims& place, Axes axes = ~0U) const;
};

/// How a dimension is spread along one of the grid's axes.
struct Cut {
  int64_t dim;
  size_t axis;
  /// For each coordinate. Those of a tensor's values share out the dimension, and may be empty.
  /// Those that ranks ask for may overlap, or reach beyond its ends.
  std::vector<Range> parts;

  /// As equal as possible. Results are cut so, which gives tensors of one size the same tiles.
  static Cut even(int64_t dim, size_t axis, int64_t size, int64_t count);

  bool operator==(const Cut&) const = default;
};

}  // namespace distributed

/// Which rank has which part of a tensor. Along the axes without a cut, ranks have the same.
struct Tiling {
  std::shared_ptr<const distributed::Grid> grid;
  Dims shape;
  /// In the order of their axes.
  std::vector<distributed::Cut> cuts{};

  /// Null if there is none.
  const distributed::Cut* cut_of(int64_t dim) const;
  distributed::Axes axes() const;
  distributed::Box box_at(const Dims& coordinates) const;
  distributed::Box own_box() const { return box_at(grid->coordinates); }

  /// Keeps the order, and leaves out a cut of a dimension with nothing to share.
  void add(distributed::Cut cut);
  /// For a result of another shape, in which the dimensions that change are cut evenly.
  Tiling resized(const Dims& result) const;

  bool operator==(const Tiling&) const = default;
};

namespace distributed {

/// This rank's part of a tensor.
struct Tiles {
  Tensor local;
  Tiling tiling;

  Piece piece() const { return {local, tiling.own_box()}; }
};

}  // namespace distributed
}  // namespace plait
