#pragma once

#include <string_view>

#include "core/op.h"
#include "plait/tensor.h"

namespace plait {

/// Checks that `out` can take a result of this shape and dtype, and resizes it if it has another
/// shape. As in PyTorch, `out=` is refused where a gradient would be wanted.
void prepare_out(std::string_view op, const Tensor& out, const Dims& shape, DType dtype,
                 TensorSpan inputs);

/// The `out=` form of an op that has computed `result` from `inputs`. Returns `out`.
const Tensor& assign_out(std::string_view op, const Tensor& out, const Tensor& result,
                         TensorSpan inputs);

/// The in-place form of an op that has computed `result` from `self`. Returns `self`.
const Tensor& assign_in_place(std::string_view op, const Tensor& self, const Tensor& result);

/// Throws unless an in-place op on `self` can store a result of this shape and dtype.
void check_in_place(std::string_view op, const Tensor& self, const Dims& shape, DType dtype);

}  // namespace plait
