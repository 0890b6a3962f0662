#pragma once

#include <cstdint>

#include "backends/cpu/kernels/staging.h"
#include "core/tensor_view.h"
#include "ops/attributes/indexing.h"

namespace plait::cpu {

/// The index tensors of a selection, checked and folded into one offset into the table for each
/// slice. Being a private copy, they stay in bounds whatever happens to the index tensors later.
class IndexOffsets {
 public:
  /// Throws for the first index that is out of bounds. The selection must not be empty.
  IndexOffsets(const IndexMap& map, const Layout& table, ViewSpan indices);

  /// In elements.
  const int64_t* data() const { return offsets_.data<int64_t>(); }
  /// How far `data()` moves along a dimension of the selection; 0 where no index varies.
  int64_t stride(int64_t dim) const { return layout_.shape[dim] == 1 ? 0 : layout_.strides[dim]; }

 private:
  Layout layout_;
  Scratch offsets_;
};

/// One row number in [0, rows) for each element of the vector `index`, which must not be empty.
IndexOffsets checked_rows(IndexRules rules, const TensorView& index, int64_t rows);

}  // namespace plait::cpu
