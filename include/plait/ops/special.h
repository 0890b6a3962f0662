#pragma once

// The special functions that are not rows of plait/pointwise_table.h. Integers and bool give the
// default dtype.

#include <cstdint>
#include <optional>

#include "plait/schema.h"
#include "plait/tensor.h"

namespace plait {

/// log(input / (1 - input)). With `eps`, the input is first limited to [eps, 1 - eps].
PLAIT_OP(function, method, in_place, in_place_function, out)
Tensor logit(const Tensor& input, std::optional<double> eps = {});

/// The `n`-th derivative of digamma.
PLAIT_OP(function, method, in_place, out)
Tensor polygamma(int64_t n, const Tensor& input);

/// input * log1p(other), and 0 where `input` is 0.
PLAIT_OP(special, out)
Tensor xlog1py(const Operand& input, const Operand& other);

/// -input * log(input); 0 at zero, and minus infinity below.
PLAIT_OP(special, out)
Tensor entr(const Tensor& input);

/// The probability that a standard normal value is below `input`.
PLAIT_OP(special, out)
Tensor ndtr(const Tensor& input);

/// The inverse of `ndtr`.
PLAIT_OP(special, out)
Tensor ndtri(const Tensor& input);

}  // namespace plait
