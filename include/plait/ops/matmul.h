#pragma once

#include "plait/schema.h"
#include "plait/tensor.h"

// The factors of a product share one dtype. Transposed views are multiplied without a copy.

namespace plait {

/// The product of matrices in the last two dimensions; the dimensions before them broadcast. A
/// vector counts as a row on the left and as a column on the right, and leaves no dimension behind.
PLAIT_OP(function, method, linalg, exact_out, autocast(Half))
Tensor matmul(const Tensor& input, const Tensor& other);

/// The product of matrices: (m, k) by (k, n).
PLAIT_OP(function, method, exact_out, autocast(Half))
Tensor mm(const Tensor& input, const Tensor& mat2);

/// The products of batches of matrices: (b, m, k) by (b, k, n).
PLAIT_OP(function, method, exact_out, autocast(Half))
Tensor bmm(const Tensor& input, const Tensor& mat2);

/// The product of a matrix and a vector: (m, k) by (k).
PLAIT_OP(function, method, exact_out)
Tensor mv(const Tensor& input, const Tensor& vec);

/// The inner product of two vectors.
PLAIT_OP(function, method, exact_out, autocast(PromoteOnAccelerators), "dot(input, tensor)")
Tensor dot(const Tensor& input, const Tensor& other);

/// The (m, n) products of the elements of (m) and (n). Unlike the others, it promotes dtypes.
PLAIT_OP(function, method, exact_out)
Tensor outer(const Tensor& input, const Tensor& vec2);

/// beta * input + alpha * mm(mat1, mat2). If `beta` is zero, even NaN in `input` is ignored.
PLAIT_OP(function, method, in_place, in_place_function, out, autocast(Half),
         "addmm(input, mat1, mat2, *, beta=1, alpha=1)")
Tensor addmm(const Tensor& input, const Tensor& mat1, const Tensor& mat2, Scalar beta = 1,
             Scalar alpha = 1);

/// beta * input + alpha * bmm(batch1, batch2).
PLAIT_OP(function, method, in_place, in_place_function, out, autocast(Half),
         "baddbmm(input, batch1, batch2, *, beta=1, alpha=1)")
Tensor baddbmm(const Tensor& input, const Tensor& batch1, const Tensor& batch2, Scalar beta = 1,
               Scalar alpha = 1);

/// matmul(input, weight.t()) + bias, in one pass.
PLAIT_OP(functional, autocast(Half))
Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias = {});

}  // namespace plait
