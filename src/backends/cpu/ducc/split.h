#pragma once

#include <complex>
#include <cstdint>
#include <vector>

#include "core/function_ref.h"

namespace plait::cpu::ducc {

/// The roots of unity w^(row * column), as products of two small tables. Each has a real and an
/// imaginary part for every row.
struct Twiddles {
  /// Vectors, for the columns 0, 1, ... that fill the lanes.
  const void* of_lanes;
  /// Numbers, for column 0, then for the column that starts the next vector, and so on.
  const void* of_groups;
};

/// One long line cannot fill the lanes, nor several threads. Seen as a matrix it can: its transform
/// is that of the columns, times roots of unity, and then that of the rows.
template <typename T>
class Split {
 public:
  /// The rows to fold a line into; 1 if it is too short, or its length is prime.
  static int64_t rows_for(int64_t length);

  /// `root(i)` is exp(2 pi j i / length).
  Split(int64_t length, FunctionRef<std::complex<T>(int64_t)> root);

  int64_t bytes() const;
  /// Overwrites `line`. Both hold pairs.
  void run(T* line, T* result, bool inverse) const;

 private:
  int64_t rows_;
  int64_t columns_;
  std::vector<T> of_lanes_;
  std::vector<T> of_groups_;
};

}  // namespace plait::cpu::ducc
