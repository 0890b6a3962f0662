#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "core/layout.h"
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

  /// How many ranks lie along these axes.
  int64_t count(Axes axes) const;
  /// The rank within `lines[axes]`, by default within `group`.
  int rank_at(const Dims& place, Axes axes = ~0U) const;
  /// `place`, moved along `axes` to that rank of its line.
  Dims place_of(int64_t rank, Axes axes, Dims place) const;
  Dims place_of(int64_t rank, Axes axes) const { return place_of(rank, axes, coordinates); }
};

/// How a dimension is spread along some of the grid's axes.
struct Cut {
  int64_t dim;
  Axes axes;
  /// For each rank of the line. Those of a tensor's values share out the dimension, and may be
  /// empty. Those that ranks ask for may overlap, or reach beyond its ends.
  std::vector<Range> parts;
  /// Where dimensions have been merged, the parts share out only one digit of each position, which
  /// is `position % period / step`. So a flattened image keeps its tiles. A period of 0 is none.
  int64_t step = 1;
  int64_t period = 0;

  /// As equal as possible. Results are cut so, which gives tensors of one size the same tiles.
  static Cut even(int64_t dim, Axes axes, int64_t size, int64_t count);

  bool is_plain() const { return step == 1 && period == 0; }

  bool operator==(const Cut&) const = default;
};

/// For each dimension of a tensor, the axes along which it is cut.
using Spread = SmallVector<Axes, 6>;

}  // namespace distributed

/// Which rank has which part of a tensor. Along the axes without a cut, ranks have the same.
struct Tiling {
  std::shared_ptr<const distributed::Grid> grid;
  Dims shape;
  /// In the order of their axes.
  std::vector<distributed::Cut> cuts{};

  /// Cuts each dimension evenly.
  static Tiling even(std::shared_ptr<const distributed::Grid> grid, const Dims& shape,
                     const distributed::Spread& spread);

  /// The first that it has, or null.
  const distributed::Cut* cut_of(int64_t dim) const;
  distributed::Axes axes() const;
  distributed::Axes axes_of(int64_t dim) const;
  distributed::Range part_at(const distributed::Cut& cut, const Dims& coordinates) const {
    return cut.parts[grid->rank_at(coordinates, cut.axes)];
  }
  /// A tile holds its positions along each dimension in their order.
  Dims shape_at(const Dims& coordinates) const;
  Dims own_shape() const { return shape_at(grid->coordinates); }

  /// Whether all cuts are plain. Only then is each tile a box.
  bool has_boxes() const;
  distributed::Box box_at(const Dims& coordinates) const;
  distributed::Box own_box() const { return box_at(grid->coordinates); }
  /// The same tiles as boxes, of a shape in which each digit that is cut is a dimension.
  Tiling unmerged() const;

  /// Other tiles, in which these dimensions have plain cuts.
  Tiling boxed(DimSet dims = DimSet::all()) const;
  /// Other tiles, in which these dimensions are whole, since their axes have gone to the others
  /// that have most room. Nothing if there are no others.
  std::optional<Tiling> keeping_whole(DimSet dims) const;
  /// Other tiles, which are also cut along these axes as far as there is room outside `whole`.
  Tiling spread_over(distributed::Axes more, DimSet whole = {}) const;

  /// Keeps the order, and leaves out a cut of a dimension with nothing to share.
  void add(distributed::Cut cut);
  /// For boxes. In a result of another shape, the dimensions that change are cut evenly.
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

/// The positions that this rank has along a dimension, in a shape that broadcasts to its tile.
Tensor own_positions(const Tiling& tiling, int64_t dim, Device device);

}  // namespace distributed
}  // namespace plait
