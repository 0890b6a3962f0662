#pragma once

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "plait/schema.h"
#include "plait/small_vector.h"
#include "plait/tensor.h"

// Index tensors are int32 or int64, and every index is checked before anything is written.
//
// Writes give the same bits on every run and thread count. Where several values overwrite one
// element, the last in row-major order stays and alone gets a gradient. Where they are added, they
// are added in that order, in float32 for the half types.

namespace plait {

/// Python's `start:stop:step`. `Slice()` is `:`, and `Slice({}, 3)` is `:3`.
struct Slice {
  explicit constexpr Slice(std::optional<int64_t> start = {}, std::optional<int64_t> stop = {},
                           int64_t step = 1)
      : start(start), stop(stop), step(step) {}

  std::optional<int64_t> start;
  std::optional<int64_t> stop;
  int64_t step;
};

enum class IndexSymbol : uint8_t { Ellipsis, NewAxis };
/// Python's `...` and `None`.
using IndexSymbol::Ellipsis, IndexSymbol::NewAxis;

/// One of the items between Python's square brackets. A tensor holds indices or is a bool mask.
using Index = std::variant<int64_t, bool, Slice, IndexSymbol, Tensor>;
using Indices = SmallVector<Index, 6>;

/// `index(x, {0, Slice(1, 5), Ellipsis, NewAxis, rows})` is Python's `x[0, 1:5, ..., None, rows]`.
/// The result is a view, unless an item is a bool or a tensor other than a 0-d integer.
Tensor index(const Tensor& input, const Indices& indices);

/// Python's `input[indices] = values`. With `accumulate` it adds, also for repeated indices.
PLAIT_OP(function, method, via(at_indices<index_put_>),
         "index_put_(input, indices, values, accumulate=False)")
const Tensor& index_put_(const Tensor& input, const Indices& indices, const Operand& values,
                         bool accumulate = false);

/// `index_put_` on a copy.
PLAIT_OP(function, method, autocast(PromoteOnAccelerators), via(at_indices<index_put>),
         "index_put(input, indices, values, accumulate=False)")
Tensor index_put(const Tensor& input, const Indices& indices, const Operand& values,
                 bool accumulate = false);

/// The slices along `dim` that the vector `index` names.
PLAIT_OP(function, method, out)
Tensor index_select(const Tensor& input, int64_t dim, const Tensor& index);

/// Adds `alpha` times slice i of `source` to slice `index[i]`, both along `dim`.
PLAIT_OP(function, method, in_place, out, "index_add(input, dim, index, source, *, alpha=1)")
Tensor index_add(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& source,
                 Scalar alpha = 1);
const Tensor& index_add_(const Tensor& input, int64_t dim, const Tensor& index,
                         const Tensor& source, Scalar alpha = 1);

/// Copies slice i of `source` to slice `index[i]`, both along `dim`.
PLAIT_OP(function, method, in_place, out, autocast(Float32OnCpu, input.dtype() != source.dtype()))
Tensor index_copy(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& source);
const Tensor& index_copy_(const Tensor& input, int64_t dim, const Tensor& index,
                          const Tensor& source);

/// Fills the slices along `dim` that `index` names. Negative indices count from the end.
PLAIT_OP(function, method, in_place)
Tensor index_fill(const Tensor& input, int64_t dim, const Tensor& index, const Operand& value);
const Tensor& index_fill_(const Tensor& input, int64_t dim, const Tensor& index,
                          const Operand& value);

/// For `dim` 1, `result[i][j] = input[i][index[i][j]]`.
PLAIT_OP(function, method, out)
Tensor gather(const Tensor& input, int64_t dim, const Tensor& index);

/// Like `gather`, but the other dimensions broadcast and negative indices count from the end.
/// Without `dim`, both tensors are flattened.
PLAIT_OP(function, method, out)
Tensor take_along_dim(const Tensor& input, const Tensor& indices, std::optional<int64_t> dim = {});

/// For `dim` 1, `result[i][index[i][j]] = src[i][j]`, and the rest is `input`.
PLAIT_OP(function, method, out, via(scatter_with),
         "scatter(input, dim, index, src, *, reduce=None)")
PLAIT_OP(function, method, out, via(scatter_with),
         "scatter(input, dim, index, value, *, reduce=None)")
Tensor scatter(const Tensor& input, int64_t dim, const Tensor& index, const Operand& src);

/// `scatter` in place.
PLAIT_OP(method, via(scatter_in_place_with), "scatter_(input, dim, index, src, *, reduce=None)")
PLAIT_OP(method, via(scatter_in_place_with), "scatter_(input, dim, index, value, *, reduce=None)")
const Tensor& scatter_(const Tensor& input, int64_t dim, const Tensor& index, const Operand& src);

/// Like `scatter`, but adds.
PLAIT_OP(function, method, in_place, out, autocast(PromoteOnAccelerators))
Tensor scatter_add(const Tensor& input, int64_t dim, const Tensor& index, const Operand& src);
const Tensor& scatter_add_(const Tensor& input, int64_t dim, const Tensor& index,
                           const Operand& src);

/// A vector of the elements where the bool tensor `mask` holds. The two broadcast.
PLAIT_OP(function, method, out)
Tensor masked_select(const Tensor& input, const Tensor& mask);

/// The coordinates of the non-zero elements in row-major order, one row for each.
PLAIT_OP(function, out)
PLAIT_OP(function, method, via(rows_or_columns), "nonzero(input, *, as_tuple=False)")
PLAIT_OP(function, method, "argwhere(input)")
Tensor nonzero(const Tensor& input);

/// The columns of `nonzero(condition)`. A 0-d tensor counts as a vector.
PLAIT_OP(function)
std::vector<Tensor> where(const Tensor& condition);

/// A copy in which each of `dims` runs backwards.
PLAIT_OP(function, method, "flip(input, *dims)")
Tensor flip(const Tensor& input, const Dims& dims);

/// Gives each class number an int64 row of zeros with a 1 at that place. With `num_classes` -1, the
/// largest class number decides the length.
PLAIT_OP(functional, "one_hot(tensor, num_classes=-1)")
Tensor one_hot(const Tensor& classes, int64_t num_classes = -1);

}  // namespace plait
