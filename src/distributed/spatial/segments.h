#pragma once

#include <cstdint>

#include "core/layout.h"
#include "distributed/spatial/tiling.h"

namespace plait::distributed {

/// A digit of the addresses in a split array: one that is cut, or all that lie between two such.
struct Segment {
  int64_t stride;
  int64_t size;
  /// Null if every rank has all of it.
  const Cut* cut;
  /// In this rank's tile.
  int64_t tile_stride;
  int64_t first_in_tile;

  int64_t end() const { return stride * size; }
  int64_t digit_of(int64_t address) const { return address / stride % size; }
  /// Whether this is the lowest digit that a step of this length changes.
  bool takes(int64_t step) const { return step >= stride && step < end(); }
};

/// The digits of an array without gaps, whose tiles have their dimensions in the same order.
class Segments {
 public:
  Segments(const Layout& whole, const Tiling& tiling);
  Segments(const Segments&) = delete;
  Segments& operator=(const Segments&) = delete;

  /// From the fastest to the slowest.
  const Segment* begin() const { return all_.begin(); }
  const Segment* end() const { return all_.end(); }
  const Tiling& tiling() const { return tiling_; }

  /// The coordinates of the nearest rank that has an address.
  Dims owner_of(int64_t address) const;
  /// Where this rank has it.
  int64_t offset_in_tile(int64_t address) const;
  /// The same for a step that changes only one digit.
  int64_t stride_in_tile(int64_t step) const;

 private:
  Tiling tiling_;
  SmallVector<Segment, 9> all_;
};

}  // namespace plait::distributed
