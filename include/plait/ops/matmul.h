#pragma once

#include "plait/tensor.h"

// The factors of a product share one dtype. Transposed views are multiplied without a copy.

namespace plait {

/// The product of matrices in the last two dimensions; the dimensions before them broadcast. A
/// vector counts as a row on the left and as a column on the right, and leaves no dimension behind.
Tensor matmul(const Tensor& input, const Tensor& other);

/// (m, k) by (k, n).
Tensor mm(const Tensor& input, const Tensor& mat2);
/// (b, m, k) by (b, k, n).
Tensor bmm(const Tensor& input, const Tensor& mat2);
/// (m, k) by (k).
Tensor mv(const Tensor& input, const Tensor& vec);
/// (k) by (k).
Tensor dot(const Tensor& input, const Tensor& other);
/// The (m, n) products of the elements of (m) and (n). Unlike the others, it promotes dtypes.
Tensor outer(const Tensor& input, const Tensor& vec2);

/// beta * input + alpha * mm(mat1, mat2). If `beta` is zero, even NaN in `input` is ignored.
Tensor addmm(const Tensor& input, const Tensor& mat1, const Tensor& mat2, Scalar beta = 1,
             Scalar alpha = 1);
/// The same with `bmm`.
Tensor baddbmm(const Tensor& input, const Tensor& batch1, const Tensor& batch2, Scalar beta = 1,
               Scalar alpha = 1);

/// matmul(input, weight.t()) + bias, in one pass.
Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias = {});

}  // namespace plait
