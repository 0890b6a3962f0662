#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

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

  /// In elements, and row-major over the shape along which the indices vary.
  const int64_t* data() const { return offsets_.data<int64_t>(); }

 private:
  Scratch offsets_;
};

/// The same for a kernel that uses each offset once, where a copy would cost as much as the work. A
/// single int64 index is only checked, and `Scale` keeps it in bounds if it changes later.
class LeanOffsets {
 public:
  struct Scale {
    uint64_t largest = UINT64_MAX;
    int64_t stride = 1;

    int64_t operator()(int64_t entry) const {
      return static_cast<int64_t>(std::min<uint64_t>(entry, largest)) * stride;
    }
  };

  LeanOffsets(const IndexMap& map, const Layout& table, ViewSpan indices);

  /// `scale()` makes offsets of these.
  const int64_t* data() const { return data_; }
  Scale scale() const { return scale_; }
  /// How far `data()` moves along a dimension of the selection; 0 where no index varies.
  int64_t stride(int64_t dim) const { return layout_.shape[dim] == 1 ? 0 : layout_.strides[dim]; }

 private:
  Layout layout_;
  std::optional<IndexOffsets> copy_;
  const int64_t* data_ = nullptr;
  Scale scale_;
};

/// One row number in [0, rows) for each element of the vector `index`, which must not be empty.
IndexOffsets checked_rows(IndexRules rules, const TensorView& index, int64_t rows);

}  // namespace plait::cpu
