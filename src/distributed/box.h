#pragma once

#include <algorithm>
#include <cstdint>
#include <string>

#include "plait/small_vector.h"
#include "plait/tensor.h"

namespace plait::distributed {

/// The positions from `begin` up to `end`. An empty one may lie anywhere.
struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return std::max<int64_t>(end - begin, 0); }
  bool empty() const { return end <= begin; }
  bool contains(Range other) const {
    return other.empty() || (begin <= other.begin && other.end <= end);
  }
  Range shifted(int64_t distance) const { return {begin + distance, end + distance}; }
  Range operator&(Range other) const {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }

  bool operator==(const Range&) const = default;
};

/// A range for each dimension of a tensor.
using Box = SmallVector<Range, 6>;

Box whole_box(const Dims& shape);
Dims shape_of(const Box& box);
Box overlap(Box a, const Box& b);
inline bool is_empty(const Box& box) { return std::ranges::any_of(box, &Range::empty); }
/// Gives "[0:2, 3:4]".
std::string to_string(const Box& box);

/// Values, and where in some whole they belong.
struct Piece {
  Tensor values;
  Box box;

  /// A view of a part, which must be empty or lie within.
  Tensor at(const Box& part) const;
};

}  // namespace plait::distributed
