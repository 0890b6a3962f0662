#pragma once

#include <span>

#include "core/layout.h"
#include "distributed/box.h"

namespace plait::tiled {

using distributed::Box;
using distributed::Range;

/// A buffer as a dense array in which every view of it is a box, or a grid within one. A graph
/// knows views only by their strides, so this is what lets a tile hold a part of the buffer.
class Axes {
 public:
  Axes() = default;
  /// There is an axis for each of `strides` that none of `views` runs across.
  Axes(int64_t elements, Dims strides, std::span<const Layout> views);

  /// Whether the axes divide the buffer into blocks of this many elements.
  bool has_blocks_of(int64_t elements) const;
  /// How many such blocks the box touches.
  int64_t blocks_in(const Box& box, int64_t elements) const;

  /// The smallest box around a view that is not empty.
  Box box_around(const Layout& view) const;
  /// A box of the view's own indices, outside which it has no element in `box`. It may be empty.
  Box indices_in(const Layout& view, const Box& box) const;
  /// The view's elements in a dense array that holds only `box`.
  Layout within(const Layout& view, const Box& box) const;

 private:
  /// The axis that a stride runs along.
  size_t axis_of(int64_t stride) const;

  int64_t elements_ = 0;
  /// Falling, down to 1.
  Dims strides_;
};

/// One element in the middle along `dims`, and all along the others.
Box middle_of(const Dims& shape, DimSet dims = DimSet::all());
/// The part of a view that a box of its indices picks.
Layout narrowed(Layout view, const Box& indices);
/// With two dimensions in place of `dim`, of which the second has size `inner`. A size of 1 gives
/// two of those.
Layout split(Layout view, int64_t dim, int64_t inner);

}  // namespace plait::tiled
