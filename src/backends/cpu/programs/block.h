#pragma once

#include <cstddef>
#include <cstdint>

#include "plait/dtype.h"

namespace plait::cpu {

/// The most bytes of one value in a tile. A Program's few live tiles then fit the first cache.
inline constexpr int64_t kTileBytes = 4096;
inline constexpr int64_t kMaxTileElements = kTileBytes / 4;

/// The size of a tile: a small matrix of indices, whose columns vary fastest.
struct Extent {
  int64_t rows = 1;
  int64_t columns = 1;

  int64_t count() const { return rows * columns; }
  bool operator==(const Extent&) const = default;
};

/// Where a tile's elements lie in one tensor. Strides count bytes.
struct Block {
  std::byte* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
  DType dtype = DType::Float32;

  static Block dense(std::byte* data, Extent extent, DType dtype) {
    return {data, extent.columns * itemsize(dtype), itemsize(dtype), dtype};
  }
  bool has_dense_rows() const { return column_stride == itemsize(dtype); }
  bool is_dense(Extent extent) const {
    return has_dense_rows() && (extent.rows == 1 || row_stride == extent.columns * column_stride);
  }
};

/// Copies between blocks of one dtype.
void move_block(const Block& to, const Block& from, Extent extent);

/// Copies and casts between a block and a dense tile in a compute dtype.
void load_block(std::byte* tile, DType compute, const Block& from, Extent extent);
void store_block(const Block& to, const std::byte* tile, DType compute, Extent extent);

}  // namespace plait::cpu
