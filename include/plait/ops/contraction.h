#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "plait/schema.h"
#include "plait/tensor.h"

// Sums of products, built on those of plait/ops/matmul.h.

namespace plait {

/// `einsum("bij,bjk->bik", {a, b})` multiplies the operands and sums over the labels that the
/// result lacks. A label that repeats within an operand takes its diagonal, `...` stands for
/// further dimensions, and sizes of 1 broadcast. Without `->`, the result has `...` and then the
/// labels that appear once, in alphabetical order. The pair with the smallest product is multiplied
/// first.
PLAIT_OP(internal)
Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands);

/// Sums the products over pairs of dimensions. The others of `a` come before those of `b`.
PLAIT_OP(function, out, autocast(PromoteOnAccelerators), via(over_pairs),
         "tensordot(a, b, dims, out=None)")
Tensor tensordot(const Tensor& a, const Tensor& b, const Dims& dims_a, const Dims& dims_b);

/// The same over a count of the last dimensions of `a` and the first of `b`.
PLAIT_OP(function, out, "tensordot(a, b, dims=2, out=None)")
Tensor tensordot(const Tensor& a, const Tensor& b, int64_t count = 2);

/// `tensordot` over the last dimension of both. A 0-d tensor multiplies the other.
PLAIT_OP(function, method, out)
Tensor inner(const Tensor& input, const Tensor& other);

/// The dot products of vectors along `dim`. The two broadcast.
PLAIT_OP(linalg, out, autocast(Half), "vecdot(x, y, *, dim=-1)")
Tensor vecdot(const Tensor& x, const Tensor& y, int64_t dim = -1);

/// The cross products of vectors along `dim`, or else along the first dimension of size 3.
PLAIT_OP(function, method, out, autocast(PromoteOnAccelerators))
PLAIT_OP(linalg, out, "cross(input, other, *, dim=-1)")
Tensor cross(const Tensor& input, const Tensor& other, std::optional<int64_t> dim = {});

/// The product of a chain of matrices, in the cheapest order. Its ends may be vectors.
PLAIT_OP(linalg, out)
Tensor multi_dot(const std::vector<Tensor>& tensors);

/// The product of `n` copies of each square matrix.
PLAIT_OP(function, method, linalg, out)
Tensor matrix_power(const Tensor& input, int64_t n);

/// beta * input + alpha * mv(mat, vec). If `beta` is zero, even NaN in `input` is ignored.
PLAIT_OP(function, method, in_place, in_place_function, out,
         "addmv(input, mat, vec, *, beta=1, alpha=1)")
Tensor addmv(const Tensor& input, const Tensor& mat, const Tensor& vec, Scalar beta = 1,
             Scalar alpha = 1);

/// beta * input + alpha * outer(vec1, vec2).
PLAIT_OP(function, method, in_place, in_place_function, out,
         "addr(input, vec1, vec2, *, beta=1, alpha=1)")
Tensor addr(const Tensor& input, const Tensor& vec1, const Tensor& vec2, Scalar beta = 1,
            Scalar alpha = 1);

/// beta * input + alpha * bmm(batch1, batch2).sum(0).
PLAIT_OP(function, method, in_place, in_place_function, out, autocast(Half),
         "addbmm(input, batch1, batch2, *, beta=1, alpha=1)")
Tensor addbmm(const Tensor& input, const Tensor& batch1, const Tensor& batch2, Scalar beta = 1,
              Scalar alpha = 1);

/// input1 @ weight[o] @ input2 + bias[o] for each o, over the inputs' last dimensions.
PLAIT_OP(function, functional, autocast(PromoteOnAccelerators))
Tensor bilinear(const Tensor& input1, const Tensor& input2, const Tensor& weight,
                const Tensor& bias = {});

}  // namespace plait
