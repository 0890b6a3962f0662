#pragma once

#include <cstdint>

#include "plait/ops/creation.h"
#include "plait/ops/indexing.h"
#include "plait/ops/scan.h"
#include "plait/ops/views.h"

namespace plait {

/// For each position below `length`, how many of `ends`, which lie in [0, length], are at or before
/// it. So it is the number of its run, if they are the ends of consecutive runs.
inline Tensor run_numbers(const Tensor& ends, int64_t length) {
  const TensorOptions options{DType::Int64, ends.device()};
  const Tensor marks = zeros(length + 1, options);
  index_add_(marks, 0, ends, ones({}, options).expand(ends.shape()));
  return cumsum(narrow(marks, 0, 0, length), 0);
}

}  // namespace plait
