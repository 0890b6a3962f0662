#pragma once

#include <cstdint>
#include <optional>

#include "plait/tensor.h"

// Empty `dims` reduce over all dimensions. On the CPU, results do not depend on the thread count.

namespace plait {

/// Integers and bools sum to int64. With `dtype`, the input is cast to it first.
Tensor sum(const Tensor& input, const Dims& dims = {}, bool keepdim = false,
           std::optional<DType> dtype = {});
Tensor prod(const Tensor& input, const Dims& dims = {}, bool keepdim = false,
            std::optional<DType> dtype = {});
Tensor mean(const Tensor& input, const Dims& dims = {}, bool keepdim = false,
            std::optional<DType> dtype = {});

/// The largest values. NaN wins, and ties share the gradient.
Tensor amax(const Tensor& input, const Dims& dims = {}, bool keepdim = false);
Tensor amin(const Tensor& input, const Dims& dims = {}, bool keepdim = false);

Tensor all(const Tensor& input, const Dims& dims = {}, bool keepdim = false);
Tensor any(const Tensor& input, const Dims& dims = {}, bool keepdim = false);

/// The first position of the largest value; without `dim`, in the flattened input.
Tensor argmax(const Tensor& input, std::optional<int64_t> dim = {}, bool keepdim = false);
Tensor argmin(const Tensor& input, std::optional<int64_t> dim = {}, bool keepdim = false);

struct ValuesAndIndices {
  Tensor values;
  Tensor indices;
};

/// The largest values along `dim` and their first positions, which alone get the gradient.
ValuesAndIndices max(const Tensor& input, int64_t dim, bool keepdim = false);
ValuesAndIndices min(const Tensor& input, int64_t dim, bool keepdim = false);

/// The summed squared deviations from the mean, over the count less `correction`.
Tensor var(const Tensor& input, const Dims& dims = {}, double correction = 1, bool keepdim = false);
/// The root of `var`; `std` in Python.
Tensor stddev(const Tensor& input, const Dims& dims = {}, double correction = 1,
              bool keepdim = false);

Tensor logsumexp(const Tensor& input, const Dims& dims = {}, bool keepdim = false);

/// Sums over the dimensions that broadcasting `shape` to the input's would add or stretch.
Tensor sum_to_size(const Tensor& input, const Dims& shape);

}  // namespace plait
