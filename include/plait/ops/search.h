#pragma once

#include <cstdint>
#include <optional>

#include "plait/tensor.h"

// Finding and counting values. No result here has a gradient.

namespace plait {

struct SearchOptions {
  /// Gives the place after equal elements, and not the one before them.
  bool right = false;
  bool out_int32 = false;
};

/// Where each of `values` would go into `sorted`, which ascends along its last dimension, with NaN
/// last. Unless that is a vector, the two agree in their other dimensions. `sorter` holds the
/// indices that put an unsorted sequence in order.
Tensor searchsorted(const Tensor& sorted, const Tensor& values, const SearchOptions& options = {},
                    const Tensor& sorter = {});
/// `searchsorted` in a vector of boundaries.
Tensor bucketize(const Tensor& input, const Tensor& boundaries, const SearchOptions& options = {});

/// Whether each of `elements` is among `test_elements`, or with `invert` whether it is not.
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
Unique unique(const Tensor& input, const UniqueOptions& options = {});
/// The first value of each run of equal ones.
Unique unique_consecutive(const Tensor& input, const UniqueOptions& options = {});

/// Empty `dims` count over all dimensions.
Tensor count_nonzero(const Tensor& input, const Dims& dims = {});

/// How often each number from 0 up is in the vector `input`, or the sum of its `weights`.
Tensor bincount(const Tensor& input, const Tensor& weights = {}, int64_t minlength = 0);

/// The counts in equal bins over [min, max], or over the input's range if those are equal.
Tensor histc(const Tensor& input, int64_t bins = 100, double min = 0, double max = 0);

}  // namespace plait
