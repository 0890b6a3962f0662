#pragma once

// The activations beyond relu, leaky_relu, silu, gelu, sigmoid and tanh of plait/ops/pointwise.h.
// A name that ends in an underscore writes the result into `input`.

#include <cstdint>

#include "plait/generator.h"
#include "plait/schema.h"
#include "plait/tensor.h"

namespace plait {

/// `input`, limited to [min_val, max_val].
PLAIT_OP(functional, "hardtanh(input, min_val=-1.0, max_val=1.0, inplace=False)")
Tensor hardtanh(const Tensor& input, Scalar min_val = -1, Scalar max_val = 1);

/// `hardtanh` in place.
PLAIT_OP(functional, "hardtanh_(input, min_val=-1.0, max_val=1.0)")
const Tensor& hardtanh_(const Tensor& input, Scalar min_val = -1, Scalar max_val = 1);

/// `input`, limited to [0, 6].
PLAIT_OP(functional, "relu6(input, inplace=False)")
Tensor relu6(const Tensor& input);
const Tensor& relu6_(const Tensor& input);

/// `input` where it exceeds the threshold, otherwise `value`.
PLAIT_OP(function, "threshold(input, threshold, value)")
PLAIT_OP(functional, "threshold(input, threshold, value, inplace=False)")
Tensor threshold(const Tensor& input, Scalar limit, Scalar value);

/// `threshold` in place.
PLAIT_OP(function, functional, "threshold_(input, threshold, value)")
const Tensor& threshold_(const Tensor& input, Scalar limit, Scalar value);

/// `input` where it is positive, otherwise alpha * expm1(input).
PLAIT_OP(functional, "elu(input, alpha=1.0, inplace=False)")
Tensor elu(const Tensor& input, double alpha = 1);

/// `elu` in place.
PLAIT_OP(functional)
const Tensor& elu_(const Tensor& input, double alpha = 1);

/// `input` where it is positive, otherwise alpha * expm1(input / alpha).
PLAIT_OP(function)
PLAIT_OP(functional, "celu(input, alpha=1.0, inplace=False)")
Tensor celu(const Tensor& input, double alpha = 1);

/// `celu` in place.
PLAIT_OP(function, functional)
const Tensor& celu_(const Tensor& input, double alpha = 1);

/// `elu`, scaled so that it keeps a mean of 0 and a variance of 1.
PLAIT_OP(function)
PLAIT_OP(functional, "selu(input, inplace=False)")
Tensor selu(const Tensor& input);

/// `selu` in place.
PLAIT_OP(function, functional)
const Tensor& selu_(const Tensor& input);

/// input * tanh(softplus(input)).
PLAIT_OP(functional, "mish(input, inplace=False)")
Tensor mish(const Tensor& input);
const Tensor& mish_(const Tensor& input);

/// relu6(input + 3) / 6.
PLAIT_OP(functional, "hardsigmoid(input, inplace=False)")
Tensor hardsigmoid(const Tensor& input);
const Tensor& hardsigmoid_(const Tensor& input);

/// input * hardsigmoid(input).
PLAIT_OP(functional, "hardswish(input, inplace=False)")
Tensor hardswish(const Tensor& input);
const Tensor& hardswish_(const Tensor& input);

/// log1p(exp(beta * input)) / beta, and `input` itself where beta * input exceeds `threshold`.
PLAIT_OP(functional, autocast(Float32OnAccelerators))
Tensor softplus(const Tensor& input, double beta = 1, double threshold = 20);

/// input / (1 + |input|).
PLAIT_OP(functional)
Tensor softsign(const Tensor& input);

/// log(sigmoid(input)), accurate for large inputs of either sign.
PLAIT_OP(functional)
Tensor logsigmoid(const Tensor& input);

/// 0 where |input| is at most `lambd`, otherwise `input`.
PLAIT_OP(function, method, functional, out)
Tensor hardshrink(const Tensor& input, double lambd = 0.5);

/// `input`, moved towards zero by at most `lambd`.
PLAIT_OP(functional)
Tensor softshrink(const Tensor& input, double lambd = 0.5);

/// input - tanh(input).
PLAIT_OP(functional)
Tensor tanhshrink(const Tensor& input);

/// `leaky_relu` with one slope, or with one for each index of dimension 1.
PLAIT_OP(function, method, functional, autocast(Half))
Tensor prelu(const Tensor& input, const Tensor& weight);

/// `leaky_relu` with slopes drawn from [lower, upper) in training, and otherwise with their mean.
PLAIT_OP(function, "rrelu(input, lower=0.125, upper=1 / 3, training=False, generator=None)")
PLAIT_OP(functional, "rrelu(input, lower=0.125, upper=1 / 3, training=False, inplace=False)")
Tensor rrelu(const Tensor& input, double lower = 1.0 / 8, double upper = 1.0 / 3,
             bool training = false, const Generator& generator = default_generator());

/// `rrelu` in place.
PLAIT_OP(function, functional,
         "rrelu_(input, lower=0.125, upper=1 / 3, training=False, generator=None)")
const Tensor& rrelu_(const Tensor& input, double lower = 1.0 / 8, double upper = 1.0 / 3,
                     bool training = false, const Generator& generator = default_generator());

/// The first half of `dim` times the sigmoid of the second.
PLAIT_OP(functional)
Tensor glu(const Tensor& input, int64_t dim = -1);

/// The softmax of `logits` plus Gumbel noise, at temperature `tau`. With `hard` the result is
/// one-hot, and has the soft sample's gradient.
PLAIT_OP(internal)
Tensor gumbel_softmax(const Tensor& logits, double tau = 1, bool hard = false, int64_t dim = -1,
                      const Generator& generator = default_generator());

}  // namespace plait
