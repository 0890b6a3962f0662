#pragma once

#include <cstdint>
#include <optional>

#include "plait/schema.h"
#include "plait/tensor.h"

// Empty `dims` reduce over all dimensions. On the CPU, results do not depend on the thread count.

namespace plait {

/// The sum. Integers and bools sum to int64. With `dtype`, the input is cast to it first.
PLAIT_OP(function, method, out, autocast(Float32OnAccelerators),
         "sum(input, dim=None, keepdim=False, *, dtype=None)")
Tensor sum(const Tensor& input, const Dims& dims = {}, bool keepdim = false,
           std::optional<DType> dtype = {});

/// The product.
PLAIT_OP(function, method, out, autocast(Float32),
         "prod(input, dim=None, keepdim=False, *, dtype=None)")
Tensor prod(const Tensor& input, const Dims& dims = {}, bool keepdim = false,
            std::optional<DType> dtype = {});

/// The mean.
PLAIT_OP(function, method, out, "mean(input, dim=None, keepdim=False, *, dtype=None)")
Tensor mean(const Tensor& input, const Dims& dims = {}, bool keepdim = false,
            std::optional<DType> dtype = {});

/// The largest values. NaN wins, and ties share the gradient.
PLAIT_OP(function, method, out, "amax(input, dim=None, keepdim=False)")
PLAIT_OP(function, method, out, "max(input)")
Tensor amax(const Tensor& input, const Dims& dims = {}, bool keepdim = false);

/// The smallest values. NaN wins, and ties share the gradient.
PLAIT_OP(function, method, out, "amin(input, dim=None, keepdim=False)")
PLAIT_OP(function, method, out, "min(input)")
Tensor amin(const Tensor& input, const Dims& dims = {}, bool keepdim = false);

/// Whether every value is non-zero.
PLAIT_OP(function, method, out, via(truth<all>), "all(input, dim=None, keepdim=False)")
Tensor all(const Tensor& input, const Dims& dims = {}, bool keepdim = false);

/// Whether some value is non-zero.
PLAIT_OP(function, method, out, via(truth<any>), "any(input, dim=None, keepdim=False)")
Tensor any(const Tensor& input, const Dims& dims = {}, bool keepdim = false);

/// The first position of the largest value; without `dim`, in the flattened input.
PLAIT_OP(function, method, out)
Tensor argmax(const Tensor& input, std::optional<int64_t> dim = {}, bool keepdim = false);

/// The first position of the smallest value; without `dim`, in the flattened input.
PLAIT_OP(function, method, out)
Tensor argmin(const Tensor& input, std::optional<int64_t> dim = {}, bool keepdim = false);

struct ValuesAndIndices {
  Tensor values;
  Tensor indices;
};

/// The largest values along `dim` and their first positions, which alone get the gradient.
PLAIT_OP(function, method, out)
ValuesAndIndices max(const Tensor& input, int64_t dim, bool keepdim = false);

/// The smallest values along `dim` and their first positions, which alone get the gradient.
PLAIT_OP(function, method, out)
ValuesAndIndices min(const Tensor& input, int64_t dim, bool keepdim = false);

/// The summed squared deviations from the mean, over the count less `correction`.
PLAIT_OP(function, method, out,
         "var(input, dim=None, unbiased=None, keepdim=False, *, correction=None)")
PLAIT_OP(function, method, "var(input, unbiased: bool)", correction = unbiased)
Tensor var(const Tensor& input, const Dims& dims = {}, double correction = 1, bool keepdim = false);

/// The standard deviation, which is the root of `var`.
PLAIT_OP(function, method, out,
         "std(input, dim=None, unbiased=None, keepdim=False, *, correction=None)")
PLAIT_OP(function, method, "std(input, unbiased: bool)", correction = unbiased)
Tensor stddev(const Tensor& input, const Dims& dims = {}, double correction = 1,
              bool keepdim = false);

/// log(sum(exp(input))), without overflow.
PLAIT_OP(function, method, out, autocast(Float32OnAccelerators),
         "logsumexp(input, dim=None, keepdim=False)")
Tensor logsumexp(const Tensor& input, const Dims& dims = {}, bool keepdim = false);

/// Sums over the dimensions that broadcasting a shape to the input's would add or stretch.
PLAIT_OP(method, "sum_to_size(input, *size)")
Tensor sum_to_size(const Tensor& input, const Dims& shape);

}  // namespace plait
