#pragma once

// The special functions that are not rows of plait/pointwise_table.h. Integers and bool give the
// default dtype.

#include <cstdint>
#include <optional>

#include "plait/tensor.h"

namespace plait {

/// log(input / (1 - input)). With `eps`, the input is first limited to [eps, 1 - eps].
Tensor logit(const Tensor& input, std::optional<double> eps = {});

/// The `n`-th derivative of digamma.
Tensor polygamma(int64_t n, const Tensor& input);

/// input * log1p(other), and 0 where `input` is 0.
Tensor xlog1py(const Operand& input, const Operand& other);

/// -input * log(input); 0 at zero, and minus infinity below.
Tensor entr(const Tensor& input);

/// The probability that a standard normal value is below `input`, and its inverse.
Tensor ndtr(const Tensor& input);
Tensor ndtri(const Tensor& input);

}  // namespace plait
