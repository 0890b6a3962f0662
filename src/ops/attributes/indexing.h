#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>

#include "core/check.h"
#include "core/fields.h"
#include "core/kernel_type.h"
#include "core/tensor_view.h"
#include "plait/dims.h"

namespace plait {

/// How one of the public ops treats its indices.
struct IndexRules {
  /// Its name for messages; a literal.
  std::string_view op;
  /// Whether a negative index counts from the end, or is out of bounds.
  bool wraps = false;
  /// PyTorch raises IndexError from some ops and RuntimeError from others.
  bool throws_index_error = true;
  PLAIT_FIELDS(IndexRules, op, wraps, throws_index_error)

  friend bool operator==(const IndexRules&, const IndexRules&) = default;
};

/// Gives each element of a *selection* an element of a *table*. Along each dimension of the table,
/// the coordinate either comes from an index tensor or follows one of the selection's own.
///
/// For `table[:, rows]` of a 3-D table, `follows` is {0, kNone, 2}, `indexed` is {1} and
/// `trailing_dims` is 1. For `gather(table, 1, index)` they are the same, but `trailing_dims` is 0.
struct IndexMap {
  static constexpr int64_t kNone = -1;

  IndexRules rules;
  /// The selection's shape.
  Dims shape{};
  /// For each dimension of the selection, the table's dimension that follows it, or kNone.
  Dims follows{};
  /// For each index tensor, the table's dimension that it indexes.
  Dims indexed{};
  /// The index tensors broadcast to the selection's shape without this many last dimensions.
  int64_t trailing_dims = 0;
  /// A promise that no element of the table is selected twice.
  bool distinct = false;
  PLAIT_FIELDS(IndexMap, rules, shape, follows, indexed, trailing_dims, distinct)

  /// The selection's dimension on which the first one of an index tensor lies.
  int64_t first_dim_of(const Dims& index_shape) const {
    return shape.rank() - trailing_dims - index_shape.rank();
  }

  /// The selection's shape, with 1 wherever all indices repeat. So an index that was expanded along
  /// rows, as `gather` requires, costs as little as one index per row.
  Dims varying_shape(ViewSpan indices) const {
    Dims varying = Dims::filled(shape.size(), 1);
    for (const TensorView& index : indices) {
      const int64_t first = first_dim_of(index.shape);
      for (int64_t dim = 0; dim < index.rank(); ++dim) {
        if (index.shape[dim] != 1 && index.strides[dim] != 0)
          varying[first + dim] = index.shape[dim];
      }
    }
    return varying;
  }

  TensorView spread_over(const Dims& varying, const TensorView& index) const {
    Layout layout{varying, Dims::filled(varying.size(), 0), index.offset};
    const int64_t first = first_dim_of(index.shape);
    for (int64_t dim = 0; dim < index.rank(); ++dim) {
      if (index.shape[dim] != 1) layout.strides[first + dim] = index.strides[dim];
    }
    return index.with(layout);
  }

  /// Throws for the first of `indices` that is out of bounds for this dimension of the table.
  [[noreturn]] void fail_first(int64_t dim, int64_t size, std::span<const int64_t> indices) const {
    const int64_t lowest = rules.wraps ? -size : 0;
    const auto bad = std::find_if(indices.begin(), indices.end() - 1,
                                  [&](int64_t index) { return index < lowest || index >= size; });
    fail_bounds(fmt::format(
        "index {} is out of bounds for dimension {} with size {}: expected [{}, {}) at position {}",
        *bad, dim, size, lowest, size, bad - indices.begin()));
  }

  /// Throws what the rules ask for. `problem` is the message after the op's name.
  [[noreturn]] void fail_bounds(std::string_view problem) const {
    if (rules.throws_index_error) fail<IndexError>("{}: {}", rules.op, problem);
    fail("{}: {}", rules.op, problem);
  }

  friend bool operator==(const IndexMap&, const IndexMap&) = default;
};

/// From the table and the index tensors, gives the selection.
struct GatherAttributes {
  static constexpr std::string_view kName = "gather";
  static constexpr KernelTraits kTraits{.moves_elements = true};
  IndexMap map;
  PLAIT_FIELDS(GatherAttributes, map)

  friend bool operator==(const GatherAttributes&, const GatherAttributes&) = default;
};

/// The last three take only the dtypes that arithmetic is done in. In Max and Min, NaN wins.
enum class Combine : uint8_t { Overwrite, Add, Multiply, Max, Min };

/// From the table, values that broadcast to the selection, and the index tensors, gives the table
/// with the values combined into it in row-major order. Half types are rounded once, at the end.
struct ScatterAttributes {
  static constexpr std::string_view kName = "scatter";
  static constexpr KernelTraits kTraits{.moves_elements = true};
  IndexMap map;
  Combine combine = Combine::Overwrite;
  PLAIT_FIELDS(ScatterAttributes, map, combine)

  bool orders_elements() const { return combine == Combine::Max || combine == Combine::Min; }

  friend bool operator==(const ScatterAttributes&, const ScatterAttributes&) = default;
};

/// From a bool mask that holds in `count` places, gives their coordinates as (count, rank).
struct NonzeroAttributes {
  static constexpr std::string_view kName = "nonzero";
  int64_t count = 0;
  PLAIT_FIELDS(NonzeroAttributes, count)

  friend bool operator==(const NonzeroAttributes&, const NonzeroAttributes&) = default;
};

}  // namespace plait
