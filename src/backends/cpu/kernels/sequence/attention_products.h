#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <vector>

#include "backends/cpu/kernels/products/gemm_tiles.h"
#include "backends/cpu/kernels/staging.h"
#include "core/dispatch.h"

// The products of attention's blocks.

namespace plait::cpu::attention_products {

template <typename T>
struct Rows {
  T* data;
  int64_t stride;

  T* operator[](int64_t row) const { return data + row * stride; }
  Rows from(int64_t row) const { return {(*this)[row], stride}; }
  GemmFactor plain() const { return {data, stride, false}; }
  GemmFactor transposed() const { return {data, stride, true}; }
};

template <typename T>
void multiply(int64_t m, int64_t n, int64_t k, GemmFactor a, GemmFactor b, Rows<T> c,
              bool accumulate) {
  // A single query, as in decoding, does not repay packing the keys.
  const auto product = m == 1 ? gemm : gemm_in_tiles;
  product({.dtype = dtype_of<T>(),
           .m = m,
           .n = n,
           .k = k,
           .a = a,
           .b = b,
           .c = c.data,
           .c_stride = c.stride,
           .accumulate = accumulate});
}

/// The blocks of one matrix as second factors. Each is packed once for all the queries that meet
/// it.
class PackedBlocks {
 public:
  explicit PackedBlocks(bool are_reused) : are_reused_(are_reused) {}

  /// Block number `index`, which is `b` and has `k` rows and `n` columns.
  GemmFactor of(int64_t index, GemmFactor b, DType dtype, int64_t k, int64_t n) {
    if (!are_reused_) return b;
    if (index >= std::ssize(blocks_)) blocks_.resize(index + 1);
    Packed& block = blocks_[index];
    if (block.source != b.data || block.size != k * n) {
      block = {b.data, k * n, PackedFactor(b, dtype, k, n, true)};
    }
    return block.panels->factor();
  }

 private:
  struct Packed {
    const void* source = nullptr;
    int64_t size = 0;
    std::optional<PackedFactor> panels{};
  };

  bool are_reused_;
  std::vector<Packed> blocks_;
};

template <typename T>
bool is_finite(const T* row, int64_t length) {
  // Without an early exit, so that it is vectorized.
  int others = 0;
  for (int64_t i = 0; i < length; ++i) others |= int{!std::isfinite(row[i])};
  return others == 0;
}

/// `multiply`, where `a` is zero unless `counts(i, j)`. Those zeros take nothing from `b`.
template <typename T, typename Counts>
void multiply_sparing(int64_t m, int64_t n, int64_t k, Rows<T> a, bool transposes_a, Rows<T> b,
                      Rows<T> c, bool accumulate, const Counts& counts) {
  const Scratch memory(k * n * itemsize(dtype_of<T>()));
  const Rows<T> finite{memory.data<T>(), n};
  std::vector<int64_t> set_aside;
  for (int64_t j = 0; j < k; ++j) {
    if (is_finite(b[j], n)) {
      std::copy_n(b[j], n, finite[j]);
    } else {
      std::fill_n(finite[j], n, T{0});
      set_aside.push_back(j);
    }
  }
  multiply(m, n, k, transposes_a ? a.transposed() : a.plain(), finite.plain(), c, accumulate);
  for (const int64_t j : set_aside) {
    for (int64_t i = 0; i < m; ++i) {
      if (!counts(i, j)) continue;
      const T factor = transposes_a ? a[j][i] : a[i][j];
      for (int64_t d = 0; d < n; ++d) c[i][d] += factor * b[j][d];
    }
  }
}

}  // namespace plait::cpu::attention_products
