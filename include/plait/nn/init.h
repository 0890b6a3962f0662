#pragma once

#include <cstdint>

#include "plait/generator.h"
#include "plait/tensor.h"

// Each function that ends in an underscore fills a tensor in place, records no gradient, and
// returns the tensor.

namespace plait::nn::init {

enum class Nonlinearity : uint8_t { Linear, Sigmoid, Tanh, ReLU, LeakyReLU, SELU };

/// The factor on the weights that makes up for a nonlinearity.
double calculate_gain(Nonlinearity nonlinearity, double negative_slope = 0.01);

/// How many inputs reach each output of an (out, in, ...) weight, and the reverse.
struct Fans {
  int64_t in = 0;
  int64_t out = 0;
};
Fans fans(const Tensor& weight);

const Tensor& constant_(const Tensor& tensor, Scalar value);
/// Makes a matrix the identity.
const Tensor& eye_(const Tensor& tensor);

const Tensor& uniform_(const Tensor& tensor, double a = 0, double b = 1,
                       const Generator& generator = default_generator());
const Tensor& normal_(const Tensor& tensor, double mean = 0, double std = 1,
                      const Generator& generator = default_generator());
/// Draws from the part of a normal distribution that lies in [a, b].
const Tensor& trunc_normal_(const Tensor& tensor, double mean = 0, double std = 1, double a = -2,
                            double b = 2, const Generator& generator = default_generator());

/// These draw with a variance of gain^2 * 2 / (fan_in + fan_out).
const Tensor& xavier_uniform_(const Tensor& tensor, double gain = 1,
                              const Generator& generator = default_generator());
const Tensor& xavier_normal_(const Tensor& tensor, double gain = 1,
                             const Generator& generator = default_generator());

enum class FanMode : uint8_t { FanIn, FanOut };

struct KaimingOptions {
  /// The negative slope of a leaky ReLU.
  double a = 0;
  FanMode mode = FanMode::FanIn;
  Nonlinearity nonlinearity = Nonlinearity::LeakyReLU;
};

/// These draw with a variance of gain^2 / fan.
const Tensor& kaiming_uniform_(const Tensor& tensor, const KaimingOptions& options = {},
                               const Generator& generator = default_generator());
const Tensor& kaiming_normal_(const Tensor& tensor, const KaimingOptions& options = {},
                              const Generator& generator = default_generator());

/// Makes the rows or the columns orthonormal, whichever are fewer, and scales them by `gain`.
/// Dimensions after the first count as one.
const Tensor& orthogonal_(const Tensor& tensor, double gain = 1,
                          const Generator& generator = default_generator());
/// Makes the weight of a convolution pass on as many of each group's channels as it can.
const Tensor& dirac_(const Tensor& tensor, int64_t groups = 1);
/// Draws a matrix normally, and zeroes the share `sparsity` of each column.
const Tensor& sparse_(const Tensor& tensor, double sparsity, double std = 0.01,
                      const Generator& generator = default_generator());

/// How dense and convolution layers start: uniform within 1 / sqrt(fan_in). `bias` may be
/// undefined.
void reset_weight_and_bias(const Tensor& weight, const Tensor& bias);

}  // namespace plait::nn::init
