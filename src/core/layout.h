#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "plait/dims.h"
#include "plait/small_vector.h"

namespace plait {

enum class MemoryFormat : uint8_t;

/// Where a tensor's elements lie in its storage, counted in elements. Strides are never negative.
struct Layout {
  Dims shape;
  Dims strides;
  int64_t offset = 0;

  static Layout contiguous(const Dims& shape);
  /// Dimension 1 varies fastest, then the last to the third, then the first.
  static Layout channels_last(const Dims& shape);
  /// `format` must not be Preserve. Throws if it does not suit the rank.
  static Layout in_format(std::string_view op, const Dims& shape, MemoryFormat format);
  /// Without gaps, and with dimensions in the order of `model`, which has one stride for each.
  static Layout dense_like(const Dims& shape, const Dims& model);

  int64_t rank() const { return shape.rank(); }
  int64_t numel() const { return shape.product(); }
  /// The distance from the first element to just past the last.
  int64_t extent() const;

  bool is_contiguous() const;
  bool is_channels_last() const;
  /// Whether some order of the dimensions is contiguous.
  bool is_dense() const;
  /// Whether two indices certainly share an element, as after `expand`.
  bool repeats_elements() const;

  /// With stride 0 in the dimensions that broadcasting to `target` adds or stretches.
  Layout broadcast_to(const Dims& target) const;
  /// The same elements in the same order in `target`, if strides can express that.
  std::optional<Layout> viewed_as(const Dims& target) const;
  Layout permuted(const Dims& order) const;
  Layout narrowed(int64_t dim, int64_t start, int64_t length) const;
  Layout selected(int64_t dim, int64_t index) const;

  /// Whether both give every index the same element. Strides of size-1 dimensions do not count.
  bool addresses_same_elements(const Layout& other) const;

  friend bool operator==(const Layout&, const Layout&) = default;
};

/// The dimensions from the largest stride to the smallest; ties keep their order.
Dims stride_order(const Dims& strides);

/// Throws unless the sizes are non-negative and their rank and product are representable.
void check_shape(std::string_view op, const Dims& shape);

/// The shape that `a` and `b` broadcast to. Throws if there is none.
Dims broadcast_shapes(std::string_view op, const Dims& a, const Dims& b);
bool broadcasts_to(const Dims& shape, const Dims& target);

/// Maps a dimension in [-rank, rank) to [0, rank), or throws IndexError. As in PyTorch, a 0-d
/// tensor accepts 0 and -1.
int64_t wrap_dim(std::string_view op, int64_t dim, int64_t rank);

/// A set of dimensions: bit `d` stands for dimension `d`.
class DimSet {
 public:
  DimSet() = default;
  /// Wraps each of `dims`, and throws if one appears twice.
  DimSet(std::string_view op, const Dims& dims, int64_t rank);
  static DimSet all() { return DimSet(~uint64_t{0}); }

  bool contains(int64_t dim) const { return ((bits_ >> dim) & 1U) != 0; }
  void insert(int64_t dim) { bits_ |= uint64_t{1} << dim; }

  friend bool operator==(DimSet, DimSet) = default;

 private:
  explicit DimSet(uint64_t bits) : bits_(bits) {}

  uint64_t bits_ = 0;
};

constexpr int64_t ceil_div(int64_t a, int64_t b) { return a / b + (a % b > 0 ? 1 : 0); }

}  // namespace plait
