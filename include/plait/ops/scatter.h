#pragma once

#include <cstdint>
#include <vector>

#include "plait/schema.h"
#include "plait/tensor.h"

// Writes by index beyond those of plait/ops/indexing.h, whose rules hold here too.

namespace plait {

/// A copy of `input` in which row `index[i]` is `updates[i]`. Among duplicates the last wins, or,
/// without `overwrite`, the row is the sum of its updates, in which the old row takes no part.
///
/// `index` has shape (n), (n, 1) or (), and negative indices count from the end. `updates` has at
/// least n rows, of which the rest are ignored; for a 0-d index it is one row.
PLAIT_OP(function, method, in_place, kernel(overwrite), traits(moves_elements))
Tensor scatter_rows(const Tensor& input, const Tensor& index, const Tensor& updates,
                    bool overwrite = true);
const Tensor& scatter_rows_(const Tensor& input, const Tensor& index, const Tensor& updates,
                            bool overwrite = true);

enum class ScatterReduction : uint8_t { Sum, Prod, Mean, Amax, Amin };
PLAIT_CHOICES(ScatterReduction, Error, Sum = "sum", Prod = "prod", Mean = "mean", Amax = "amax",
              Amax = "max", Amin = "amin", Amin = "min")

/// Like `scatter`, but reduces the values that meet in an element, and with `include_self` its old
/// value too. An element that gets none keeps its value.
PLAIT_OP(function, method, in_place, out,
         "scatter_reduce(input, dim, index, src, reduce, *, include_self=True)")
Tensor scatter_reduce(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& src,
                      ScatterReduction reduce, bool include_self = true);

/// `scatter_reduce` for slices, which are addressed as in `index_add`.
PLAIT_OP(function, method, in_place, out, via(reduce_slices),
         "index_reduce(input, dim, index, source, reduce, *, include_self=True)")
Tensor index_reduce(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& source,
                    ScatterReduction reduce, bool include_self = true);

/// The elements of the flattened input, in the shape of `index`. Negative indices count from the
/// end.
PLAIT_OP(function, method, out)
Tensor take(const Tensor& input, const Tensor& index);

/// Writes or adds `source` to the elements that `take` would read.
PLAIT_OP(method)
const Tensor& put_(const Tensor& input, const Tensor& index, const Tensor& source,
                   bool accumulate = false);

/// `put_` on a copy.
PLAIT_OP(function, method)
Tensor put(const Tensor& input, const Tensor& index, const Tensor& source, bool accumulate = false);

/// Puts the first elements of `source`, in order, where the bool tensor `mask` holds.
PLAIT_OP(function, method, in_place)
Tensor masked_scatter(const Tensor& input, const Tensor& mask, const Tensor& source);
const Tensor& masked_scatter_(const Tensor& input, const Tensor& mask, const Tensor& source);

/// For each dimension of `shape`, the coordinates of the row-major positions in `indices`.
PLAIT_OP(function)
std::vector<Tensor> unravel_index(const Tensor& indices, const Dims& shape);

}  // namespace plait
