#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "plait/schema.h"
#include "plait/tensor.h"

// Every result here shares its values with the input, unless a comment says otherwise.

namespace plait {

/// The same elements in another shape, where one size may be -1. Fails if the strides rule it out.
PLAIT_OP(method, "view(input, *size)")
PLAIT_OP(method, "view_as(input, other: Tensor)", shape = other.shape())
Tensor view(const Tensor& input, const Dims& shape);

/// Like `view`, but copies where it has to.
PLAIT_OP(function, method, "reshape(input, *shape)")
PLAIT_OP(method, "reshape_as(input, other: Tensor)", shape = other.shape())
Tensor reshape(const Tensor& input, const Dims& shape);

/// Merges a run of dimensions; copies where it has to.
PLAIT_OP(function, method)
Tensor flatten(const Tensor& input, int64_t start_dim = 0, int64_t end_dim = -1);

/// Splits a dimension.
PLAIT_OP(function, method)
Tensor unflatten(const Tensor& input, int64_t dim, const Dims& sizes);

/// Reorders the dimensions.
PLAIT_OP(function, method, "permute(input, *dims)")
Tensor permute(const Tensor& input, const Dims& dims);

/// Swaps two dimensions.
PLAIT_OP(function, method, alias(swapdims))
PLAIT_OP(function, method, "swapaxes(input, axis0, axis1)")
Tensor transpose(const Tensor& input, int64_t dim0, int64_t dim1);

/// Transposes a matrix, and leaves vectors and 0-d tensors as they are.
PLAIT_OP(function, method)
Tensor t(const Tensor& input);

/// Swaps the last two dimensions, if there are any. A complex tensor gives a conjugated copy.
PLAIT_OP(function, method)
Tensor adjoint(const Tensor& input);

/// Moves dimensions, and keeps the order of the others.
PLAIT_OP(function, method, alias(moveaxis))
Tensor movedim(const Tensor& input, const Dims& source, const Dims& destination);

/// Repeats dimensions of size 1 without copying. A size of -1 keeps the input's.
PLAIT_OP(method, "expand(input, *size)")
PLAIT_OP(method, "expand_as(input, other: Tensor)", shape = other.shape())
PLAIT_OP(function, method, "broadcast_to(input, *size)")
Tensor expand(const Tensor& input, const Dims& shape);

/// Drops all dimensions of size 1, or those among the given ones.
PLAIT_OP(function, method, via(squeeze_given), "squeeze(input, dim=None)")
Tensor squeeze(const Tensor& input);
Tensor squeeze(const Tensor& input, const Dims& dims);

/// Adds a dimension of size 1.
PLAIT_OP(function, method)
Tensor unsqueeze(const Tensor& input, int64_t dim);

/// `start:end:step` along `dim`, with Python's rules for negative and missing bounds.
Tensor slice(const Tensor& input, int64_t dim, std::optional<int64_t> start = {},
             std::optional<int64_t> end = {}, int64_t step = 1);

/// A run of indices along `dim`.
PLAIT_OP(function, method)
Tensor narrow(const Tensor& input, int64_t dim, int64_t start, int64_t length);

/// One index along `dim`, which is dropped.
PLAIT_OP(function, method)
Tensor select(const Tensor& input, int64_t dim, int64_t index);

/// Pieces of one size along `dim`; the last may be smaller.
PLAIT_OP(function, "split(tensor, split_size_or_sections, dim=0)")
PLAIT_OP(method, "split(input, split_size, dim=0)")
std::vector<Tensor> split(const Tensor& input, int64_t size, int64_t dim = 0);

/// Consecutive pieces of the listed sizes along `dim`.
PLAIT_OP(function, method, "split_with_sizes(input, split_sizes, dim=0)")
PLAIT_OP(function, "split(tensor, split_size_or_sections, dim=0)")
PLAIT_OP(method, "split(input, split_size, dim=0)")
std::vector<Tensor> split_with_sizes(const Tensor& input, const Dims& sizes, int64_t dim = 0);

/// At most `chunks` pieces of equal size, but for the last.
PLAIT_OP(function, method)
std::vector<Tensor> chunk(const Tensor& input, int64_t chunks, int64_t dim = 0);

/// Every index along `dim`.
PLAIT_OP(function, method)
std::vector<Tensor> unbind(const Tensor& input, int64_t dim = 0);

}  // namespace plait
