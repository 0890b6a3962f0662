#pragma once

#include <cstdint>
#include <optional>

#include "plait/schema.h"
#include "plait/tensor.h"

// Finding and counting values. No result here has a gradient.

namespace plait {

struct SearchOptions {
  /// Gives the place after equal elements, and not the one before them.
  bool right = false;
  bool out_int32 = false;
};

/// Where each value would go into a sequence that ascends along its last dimension, with NaN last.
/// Unless that is a vector, the two agree in their other dimensions. `sorter` holds the indices
/// that put an unsorted sequence in order.
PLAIT_OP(function, out, via(search),
         "searchsorted(sorted_sequence, input, *, out_int32=False, right=False, side=None, "
         "out=None, sorter=None)")
Tensor searchsorted(const Tensor& sorted, const Tensor& values, const SearchOptions& options = {},
                    const Tensor& sorter = {});

/// `searchsorted` in a vector of boundaries.
PLAIT_OP(function, out, via(find_buckets),
         "bucketize(input, boundaries, *, out_int32=False, right=False)")
Tensor bucketize(const Tensor& input, const Tensor& boundaries, const SearchOptions& options = {});

/// Whether each of `elements` is among `test_elements`, or with `invert` whether it is not.
PLAIT_OP(function, out, via(is_among),
         "isin(elements, test_elements, *, assume_unique=False, invert=False)")
Tensor isin(const Tensor& elements, const Tensor& test_elements, bool invert = false);

struct UniqueOptions {
  /// Compares whole slices along this dimension, and not the elements of the flattened input.
  std::optional<int64_t> dim{};
  bool return_inverse = false;
  bool return_counts = false;
};

/// What the options did not ask for is undefined.
struct Unique {
  Tensor values;
  /// For each element or slice of the input, its position in `values`.
  Tensor inverse;
  Tensor counts;
};

/// The distinct values in ascending order. Each NaN is distinct.
PLAIT_OP(function, method,
         "unique(input, sorted: bool=True, return_inverse=False, return_counts=False, dim=None)")
Unique unique(const Tensor& input, const UniqueOptions& options = {});

/// The first value of each run of equal ones.
PLAIT_OP(function, method,
         "unique_consecutive(input, return_inverse=False, return_counts=False, dim=None)")
Unique unique_consecutive(const Tensor& input, const UniqueOptions& options = {});

/// The number of non-zero elements, over some dimensions or else over all.
PLAIT_OP(function, method, "count_nonzero(input, dim=None)")
Tensor count_nonzero(const Tensor& input, const Dims& dims = {});

/// How often each number from 0 up is in the vector `input`, or the sum of its `weights`.
PLAIT_OP(function, method)
Tensor bincount(const Tensor& input, const Tensor& weights = {}, int64_t minlength = 0);

/// The counts in equal bins over [min, max], or over the input's range if those are equal.
PLAIT_OP(function, method, out, "histc(input, bins=100, min=0, max=0)")
Tensor histc(const Tensor& input, int64_t bins = 100, double min = 0, double max = 0);

}  // namespace plait
