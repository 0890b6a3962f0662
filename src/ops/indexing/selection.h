#pragma once

#include <cstdint>

#include "core/op.h"
#include "ops/attributes/indexing.h"
#include "plait/ops/scatter.h"

namespace plait {

/// Elements of a table, chosen by index tensors. Every op that reads or writes by index is a gather
/// or a scatter over one of these, and each of the two is the other's gradient.
struct Selection {
  IndexMap map;
  TensorList indices;

  /// `table[:, i, j]` for `dims` {1, 2}, which ascend. The broadcast shape of the indices takes the
  /// place of `dims` if those are adjacent, and otherwise comes first.
  static Selection of_slices(IndexRules rules, const Dims& table_shape, const Dims& dims,
                             TensorList indices);
  /// One element for each of `index`, at the same coordinates except along `dim`.
  static Selection of_elements(IndexRules rules, int64_t dim, const Tensor& index);
  /// Under `vmap`: what `map` selects for all samples. The table is input 0, and has a dimension
  /// for the samples if `has_tables`. The indices are the inputs from `first` on.
  static Selection of_batch(IndexMap map, const Batch& batch, size_t first, bool has_tables);

  /// The result is contiguous, or has its dimensions in the order of the strides in `model`.
  Tensor gather(const Tensor& table, const Dims& model = {}) const;
  /// `values` has the table's dtype, and broadcasts to the selection. `combine` overwrites or adds.
  Tensor scatter(const Tensor& table, const Tensor& values, Combine combine,
                 MemoryFormat format = MemoryFormat::Contiguous) const;
  void scatter_in_place(const Tensor& table, const Tensor& values, Combine combine) const;
  /// Like `scatter` into a table of zeros, which is never stored on its own.
  Tensor scatter_into_zeros(const Dims& table_shape, const Tensor& values, Combine combine) const;
  /// Like `scatter`, for the reductions of `scatter_reduce`. `values` has the selection's shape.
  Tensor reduce(const Tensor& table, const Tensor& values, ScatterReduction reduction,
                bool include_self) const;
};

/// `Op::index_checks` for an op whose input 0 is the table, and whose last inputs are the indices.
IndexChecks checks_of(const IndexMap& map, TensorSpan inputs);

constexpr bool is_index_dtype(DType dtype) {
  return dtype == DType::Int64 || dtype == DType::Int32;
}

}  // namespace plait
