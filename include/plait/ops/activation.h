#pragma once

// The activations beyond relu, leaky_relu, silu, gelu, sigmoid and tanh of plait/ops/pointwise.h.
// A name that ends in an underscore writes the result into `input`.

#include <cstdint>

#include "plait/generator.h"
#include "plait/tensor.h"

namespace plait {

/// `input`, limited to [min_val, max_val].
Tensor hardtanh(const Tensor& input, Scalar min_val = -1, Scalar max_val = 1);
const Tensor& hardtanh_(const Tensor& input, Scalar min_val = -1, Scalar max_val = 1);

/// `input`, limited to [0, 6].
Tensor relu6(const Tensor& input);
const Tensor& relu6_(const Tensor& input);

/// `input` where it exceeds `limit`, otherwise `value`.
Tensor threshold(const Tensor& input, Scalar limit, Scalar value);
const Tensor& threshold_(const Tensor& input, Scalar limit, Scalar value);

/// `input` where it is positive, otherwise alpha * expm1(input).
Tensor elu(const Tensor& input, double alpha = 1);
const Tensor& elu_(const Tensor& input, double alpha = 1);

/// `input` where it is positive, otherwise alpha * expm1(input / alpha).
Tensor celu(const Tensor& input, double alpha = 1);
const Tensor& celu_(const Tensor& input, double alpha = 1);

/// `elu`, scaled so that it keeps a mean of 0 and a variance of 1.
Tensor selu(const Tensor& input);
const Tensor& selu_(const Tensor& input);

/// input * tanh(softplus(input)).
Tensor mish(const Tensor& input);
const Tensor& mish_(const Tensor& input);

/// relu6(input + 3) / 6.
Tensor hardsigmoid(const Tensor& input);
const Tensor& hardsigmoid_(const Tensor& input);

/// input * hardsigmoid(input).
Tensor hardswish(const Tensor& input);
const Tensor& hardswish_(const Tensor& input);

/// log1p(exp(beta * input)) / beta, and `input` itself where beta * input exceeds `threshold`.
Tensor softplus(const Tensor& input, double beta = 1, double threshold = 20);

/// input / (1 + |input|).
Tensor softsign(const Tensor& input);

/// log(sigmoid(input)), accurate for large inputs of either sign.
Tensor logsigmoid(const Tensor& input);

/// 0 where |input| is at most `lambd`, otherwise `input`.
Tensor hardshrink(const Tensor& input, double lambd = 0.5);

/// `input`, moved towards zero by at most `lambd`.
Tensor softshrink(const Tensor& input, double lambd = 0.5);

/// input - tanh(input).
Tensor tanhshrink(const Tensor& input);

/// `leaky_relu` with one slope, or with one for each index of dimension 1.
Tensor prelu(const Tensor& input, const Tensor& weight);

/// `leaky_relu` with slopes drawn from [lower, upper) in training, and otherwise with their mean.
Tensor rrelu(const Tensor& input, double lower = 1.0 / 8, double upper = 1.0 / 3,
             bool training = false, const Generator& generator = default_generator());
const Tensor& rrelu_(const Tensor& input, double lower = 1.0 / 8, double upper = 1.0 / 3,
                     bool training = false, const Generator& generator = default_generator());

/// The first half of `dim` times the sigmoid of the second.
Tensor glu(const Tensor& input, int64_t dim = -1);

/// The softmax of `logits` plus Gumbel noise, at temperature `tau`. With `hard` the result is
/// one-hot, and has the soft sample's gradient.
Tensor gumbel_softmax(const Tensor& logits, double tau = 1, bool hard = false, int64_t dim = -1,
                      const Generator& generator = default_generator());

}  // namespace plait
