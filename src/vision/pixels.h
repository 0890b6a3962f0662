#pragma once

#include <cstdint>
#include <memory>

#include "plait/vision/transforms.h"

namespace plait {
class Storage;
}

namespace plait::vision {

/// Some neighbouring rows or columns.
struct Span {
  int64_t first = 0;
  int64_t count = 0;

  int64_t end() const { return first + count; }
};

/// A rectangle of an image.
struct Box {
  Span rows;
  Span columns;

  static Box whole(Size size) { return {{0, size.height}, {0, size.width}}; }
  Size size() const { return {rows.count, columns.count}; }
};

/// What sets a stored image upright. The flips follow the transposition.
struct Turn {
  bool transposes = false;
  bool flips_rows = false;
  bool flips_columns = false;
};

/// The bytes red, green, blue and alpha, in that order in memory.
using Pixel = uint32_t;

/// Vector loops may read and write a row up to the next multiple of this many pixels.
inline constexpr int64_t kPixelBlock = 16;

/// The part of an image that `box` names. Copies share the memory.
struct Pixels {
  /// The values are not yet set. Any thread may allocate them.
  explicit Pixels(Box part);

  /// The pixel at these coordinates of the whole image.
  Pixel* at(int64_t y, int64_t x) const {
    return data + (y - box.rows.first) * stride + (x - box.columns.first);
  }
  /// The first pixel that it has of row `y`.
  Pixel* row(int64_t y) const { return at(y, box.columns.first); }

  /// A view of `part`, which must lie within `box`.
  Pixels within(Box part) const;
  /// A uint8 view (H, W, 4).
  Tensor tensor() const;

  Box box;
  int64_t stride;
  std::shared_ptr<Storage> memory;
  Pixel* data;
};

}  // namespace plait::vision
