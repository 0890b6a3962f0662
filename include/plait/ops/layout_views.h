#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "plait/tensor.h"

// The less common views, and the ops that change a tensor's shape in place.

namespace plait {

/// Any layout within the input's storage. The offset counts from the start of that storage, and is
/// the input's if left out.
Tensor as_strided(const Tensor& input, const Dims& shape, const Dims& strides,
                  std::optional<int64_t> storage_offset = {});
/// The windows of `size` along `dim`, `step` apart. A new last dimension runs through each.
Tensor unfold(const Tensor& input, int64_t dim, int64_t size, int64_t step);
/// The same bytes as another dtype, without a gradient. If elements differ in width, the last
/// dimension must be dense, and its size changes.
Tensor view_as_dtype(const Tensor& input, DType dtype);
/// A contiguous vector of the elements; it copies where it has to.
Tensor ravel(const Tensor& input);

/// The input itself if it has enough dimensions, and otherwise a view with more of size 1.
Tensor atleast_1d(const Tensor& input);
Tensor atleast_2d(const Tensor& input);
Tensor atleast_3d(const Tensor& input);

/// Each tensor, expanded to the shape that all broadcast to.
std::vector<Tensor> broadcast_tensors(const std::vector<Tensor>& tensors);

/// Exactly `sections` pieces, of which the first are larger by one if need be.
std::vector<Tensor> tensor_split(const Tensor& input, int64_t sections, int64_t dim = 0);
/// The pieces between `indices`, which are read as Python reads the bounds of a slice.
std::vector<Tensor> tensor_split_at(const Tensor& input, const Dims& indices, int64_t dim = 0);

// These change the shape that every handle to `input` sees, and no values.
const Tensor& squeeze_(const Tensor& input, const std::optional<Dims>& dims = {});
const Tensor& unsqueeze_(const Tensor& input, int64_t dim);
const Tensor& transpose_(const Tensor& input, int64_t dim0, int64_t dim1);
const Tensor& t_(const Tensor& input);

/// Lays a contiguous `shape` over the storage, from the input's first element. If that is too
/// small, it grows beneath all of its tensors, by zeros. Borrowed memory cannot grow.
const Tensor& resize_(const Tensor& input, const Dims& shape);

}  // namespace plait
