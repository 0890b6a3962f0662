#include "backends/cpu/programs/block.h"

#include <array>
#include <cstring>

#include "backends/cpu/programs/pairs.h"
#include "backends/cpu/programs/tile_loops.h"
#include "core/dispatch.h"

namespace plait::cpu {
namespace {

/// Room for a tile of any dtype.
struct alignas(kVectorBytes) RawTile {
  std::array<std::byte, kMaxTileElements * sizeof(double)> bytes;
};

/// Fills a row with the element at `source`, which may lie in it.
template <typename T>
void repeat_element(std::byte* target, const std::byte* source, int64_t count) {
  T value;
  std::memcpy(&value, source, sizeof(T));
  alignas(kVectorBytes) std::array<T, kVectorBytes / sizeof(T)> pattern;
  pattern.fill(value);
  if (count > 16 * std::ssize(pattern)) {
    return repeat_vector(target, reinterpret_cast<const std::byte*>(pattern.data()),
                         count * sizeof(T));
  }
  for (; count >= std::ssize(pattern); count -= std::ssize(pattern), target += kVectorBytes) {
    std::memcpy(target, pattern.data(), kVectorBytes);
  }
  for (; count > 0; --count, target += sizeof(T)) std::memcpy(target, &value, sizeof(T));
}

template <typename T>
void move_elements(const Block to, const Block from, const Extent extent) {
  // Calling memcpy pays only for rows of some length.
  const bool copies_rows = to.has_dense_rows() && from.has_dense_rows() && extent.columns >= 8;
  const bool is_long = sizeof(T) >= 4 && extent.columns > 16;
  const bool gathers = is_long && to.has_dense_rows() && from.column_stride == 2 * sizeof(T);
  const bool scatters = is_long && from.has_dense_rows() && to.column_stride == 2 * sizeof(T);
  for (int64_t r = 0; r < extent.rows; ++r) {
    std::byte* target = to.data + r * to.row_stride;
    const std::byte* source = from.data + r * from.row_stride;
    if (copies_rows) {
      std::memcpy(target, source, extent.columns * sizeof(T));
    } else if (from.column_stride == 0 && to.has_dense_rows()) {
      repeat_element<T>(target, source, extent.columns);
    } else {
      int64_t done = 0;
      if (gathers) done = gather_alternate(target, source, extent.columns, sizeof(T));
      if (scatters) done = scatter_alternate(target, source, extent.columns, sizeof(T));
#pragma GCC unroll 4
      for (int64_t c = done; c < extent.columns; ++c) {
        std::memcpy(target + c * to.column_stride, source + c * from.column_stride, sizeof(T));
      }
    }
  }
}

Block transposed(const Block& block) {
  return {block.data, block.column_stride, block.row_stride, block.dtype};
}

}  // namespace

void move_block(const Block& to, const Block& from, Extent extent) {
  if (to.is_dense(extent) && from.is_dense(extent)) {
    std::memcpy(to.data, from.data, extent.count() * itemsize(to.dtype));
    return;
  }
  dispatch_itemsize(to.dtype, [&]<typename T>() {
    // Starting a row takes as long as moving a few elements.
    if (extent.columns > 3 || extent.rows <= extent.columns)
      return move_elements<T>(to, from, extent);
    move_elements<T>(transposed(to), transposed(from), {extent.columns, extent.rows});
  });
}

void load_block(std::byte* tile, DType compute, const Block& from, Extent extent) {
  if (from.dtype == compute) return move_block(Block::dense(tile, extent, compute), from, extent);
  const TileCast cast = tile_cast(compute, from.dtype);
  if (from.is_dense(extent)) return cast(tile, from.data, extent.count());
  RawTile raw;
  if (from.column_stride == 0 && extent.rows == 1) {
    cast(raw.bytes.data(), from.data, 1);
    return move_block(Block::dense(tile, extent, compute), {raw.bytes.data(), 0, 0, compute},
                      extent);
  }
  move_block(Block::dense(raw.bytes.data(), extent, from.dtype), from, extent);
  cast(tile, raw.bytes.data(), extent.count());
}

void store_block(const Block& to, const std::byte* tile, DType compute, Extent extent) {
  if (to.dtype == compute) {
    return move_block(to, Block::dense(const_cast<std::byte*>(tile), extent, compute), extent);
  }
  const TileCast cast = tile_cast(to.dtype, compute);
  if (to.is_dense(extent)) return cast(to.data, tile, extent.count());
  RawTile raw;
  cast(raw.bytes.data(), tile, extent.count());
  move_block(to, Block::dense(raw.bytes.data(), extent, to.dtype), extent);
}

}  // namespace plait::cpu
