#pragma once

// Lists of elements, positions and powers.

#include <cstdint>
#include <optional>

#include "plait/schema.h"
#include "plait/tensor.h"

namespace plait {

/// A row for each way to choose `r` elements of a vector, in the order of `itertools.combinations`.
PLAIT_OP(function)
Tensor combinations(const Tensor& input, int64_t r = 2, bool with_replacement = false);

/// `nonzero`, cut to `size` rows or padded with `fill_value`. Since its shape is known, graphs and
/// `vmap` can hold it.
PLAIT_OP(function, method, out, "nonzero_static(input, *, size, fill_value=-1)")
Tensor nonzero_static(const Tensor& input, int64_t size, int64_t fill_value = -1);

/// A row of `columns` powers for each element of a vector, which fall to the power 0 unless
/// `increasing`. By default the result is square.
PLAIT_OP(function, "vander(x, N=None, increasing=False)")
Tensor vander(const Tensor& x, std::optional<int64_t> columns = {}, bool increasing = false);

}  // namespace plait
