#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "plait/schema.h"
#include "plait/tensor.h"

// The less common views, and the ops that change a tensor's shape in place.

namespace plait {

/// Any layout within the input's storage. The offset counts from the start of that storage, and is
/// the input's if left out.
PLAIT_OP(function, method, "as_strided(input, size, stride, storage_offset=None)")
Tensor as_strided(const Tensor& input, const Dims& shape, const Dims& strides,
                  std::optional<int64_t> storage_offset = {});

/// The windows of `size` along a dimension, `step` apart. A new last dimension runs through each.
PLAIT_OP(method, "unfold(input, dimension, size, step)")
Tensor unfold(const Tensor& input, int64_t dim, int64_t size, int64_t step);

/// The same bytes as another dtype, without a gradient. If elements differ in width, the last
/// dimension must be dense, and its size changes.
PLAIT_OP(method, "view(input, dtype)")
Tensor view_as_dtype(const Tensor& input, DType dtype);

/// A contiguous vector of the elements; it copies where it has to.
PLAIT_OP(function, method)
Tensor ravel(const Tensor& input);

/// The input itself if it has enough dimensions, and otherwise a view with more of size 1.
PLAIT_OP(function, via(on_each<atleast_1d>), "atleast_1d(*tensors)")
Tensor atleast_1d(const Tensor& input);
PLAIT_OP(function, via(on_each<atleast_2d>), "atleast_2d(*tensors)")
Tensor atleast_2d(const Tensor& input);
PLAIT_OP(function, via(on_each<atleast_3d>), "atleast_3d(*tensors)")
Tensor atleast_3d(const Tensor& input);

/// Each tensor, expanded to the shape that all broadcast to.
PLAIT_OP(function, "broadcast_tensors(*tensors)")
std::vector<Tensor> broadcast_tensors(const std::vector<Tensor>& tensors);

/// An exact number of pieces, of which the first are larger by one if need be. Python also takes
/// the indices between the pieces.
PLAIT_OP(function, method, via(split_at), "tensor_split(input, indices_or_sections, dim=0)")
std::vector<Tensor> tensor_split(const Tensor& input, int64_t sections, int64_t dim = 0);
/// The pieces between `indices`, which are read as Python reads the bounds of a slice.
std::vector<Tensor> tensor_split_at(const Tensor& input, const Dims& indices, int64_t dim = 0);

// These change the shape that every handle to `input` sees, and no values.

/// `squeeze` in place.
PLAIT_OP(method, "squeeze_(input, dim=None)")
const Tensor& squeeze_(const Tensor& input, const std::optional<Dims>& dims = {});

/// `unsqueeze` in place.
PLAIT_OP(method)
const Tensor& unsqueeze_(const Tensor& input, int64_t dim);

/// `transpose` in place.
PLAIT_OP(method)
PLAIT_OP(method, "swapaxes_(input, axis0, axis1)")
const Tensor& transpose_(const Tensor& input, int64_t dim0, int64_t dim1);

/// `t` in place.
PLAIT_OP(method)
const Tensor& t_(const Tensor& input);

/// Lays a contiguous shape over the storage, from the input's first element. If that is too small,
/// it grows beneath all of its tensors, by zeros. Borrowed memory cannot grow.
PLAIT_OP(method, "resize_(input, *sizes)")
PLAIT_OP(method, "resize_as_(input, the_template: Tensor)", shape = the_template.shape())
const Tensor& resize_(const Tensor& input, const Dims& shape);

}  // namespace plait
