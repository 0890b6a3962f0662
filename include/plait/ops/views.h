#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "plait/tensor.h"

// Every result here shares its values with the input, unless a comment says otherwise.

namespace plait {

/// The same elements in another shape, where one size may be -1. Throws if the strides rule it out.
Tensor view(const Tensor& input, const Dims& shape);
/// Like `view`, but copies where it has to.
Tensor reshape(const Tensor& input, const Dims& shape);
/// Merges a run of dimensions; copies where it has to.
Tensor flatten(const Tensor& input, int64_t start_dim = 0, int64_t end_dim = -1);
Tensor unflatten(const Tensor& input, int64_t dim, const Dims& sizes);

Tensor permute(const Tensor& input, const Dims& dims);
Tensor transpose(const Tensor& input, int64_t dim0, int64_t dim1);
/// Transposes a matrix, and leaves vectors and 0-d tensors as they are.
Tensor t(const Tensor& input);
Tensor movedim(const Tensor& input, const Dims& source, const Dims& destination);

/// Repeats dimensions of size 1 without copying. A size of -1 keeps the input's.
Tensor expand(const Tensor& input, const Dims& shape);
/// Drops all dimensions of size 1, or those among `dims`.
Tensor squeeze(const Tensor& input);
Tensor squeeze(const Tensor& input, const Dims& dims);
Tensor unsqueeze(const Tensor& input, int64_t dim);

/// `start:end:step` along `dim`, with Python's rules for negative and missing bounds.
Tensor slice(const Tensor& input, int64_t dim, std::optional<int64_t> start = {},
             std::optional<int64_t> end = {}, int64_t step = 1);
Tensor narrow(const Tensor& input, int64_t dim, int64_t start, int64_t length);
/// One index along `dim`, which is dropped.
Tensor select(const Tensor& input, int64_t dim, int64_t index);

/// Pieces of `size` along `dim`; the last may be smaller.
std::vector<Tensor> split(const Tensor& input, int64_t size, int64_t dim = 0);
std::vector<Tensor> split_with_sizes(const Tensor& input, const Dims& sizes, int64_t dim = 0);
/// At most `chunks` pieces of equal size, but for the last.
std::vector<Tensor> chunk(const Tensor& input, int64_t chunks, int64_t dim = 0);
std::vector<Tensor> unbind(const Tensor& input, int64_t dim = 0);

}  // namespace plait
