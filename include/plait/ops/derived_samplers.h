#pragma once

#include <cstdint>

#include "plait/generator.h"
#include "plait/schema.h"
#include "plait/tensor.h"

// Samplers that transform those of plait/ops/random.h.

namespace plait {

/// Draws `num_samples` int64 positions from a vector of weights, or from each row of a matrix. The
/// weights must be finite, not negative and not all zero. Without replacement, those of zero are
/// drawn only after all others.
PLAIT_OP(function, method, out,
         "multinomial(input, num_samples, replacement=False, *, generator=None)")
Tensor multinomial(const Tensor& weights, int64_t num_samples, bool replacement = false,
                   const Generator& generator = default_generator());

/// One Poisson count for each rate, in the dtype of the rates.
PLAIT_OP(function, "poisson(input, generator=None)")
Tensor poisson(const Tensor& rates, const Generator& generator = default_generator());

/// Fills with exponential samples of a rate.
PLAIT_OP(method, "exponential_(input, lambd=1.0, *, generator=None)")
const Tensor& exponential_(const Tensor& tensor, double rate = 1,
                           const Generator& generator = default_generator());

/// Fills with the number of trials up to and including the first success, of probability `p`.
PLAIT_OP(method)
const Tensor& geometric_(const Tensor& tensor, double p,
                         const Generator& generator = default_generator());

/// Fills with Cauchy samples.
PLAIT_OP(method)
const Tensor& cauchy_(const Tensor& tensor, double median = 0, double sigma = 1,
                      const Generator& generator = default_generator());

/// Fills with samples whose logarithms are normal, with this `mean` and `std`.
PLAIT_OP(method)
const Tensor& log_normal_(const Tensor& tensor, double mean = 1, double std = 2,
                          const Generator& generator = default_generator());

/// What `stochastic_depth` drops as one: the whole input, or each of its rows.
enum class DepthMode : uint8_t { Batch, Row };

/// The dropout of a residual branch (arXiv:1603.09382). Outside training it returns `input` itself.
PLAIT_OP(internal)
Tensor stochastic_depth(const Tensor& input, double p, DepthMode mode, bool training = true,
                        const Generator& generator = default_generator());

/// The dropout for SELU networks, which keeps a mean of 0 and a variance of 1.
PLAIT_OP(function, in_place_function, "alpha_dropout(input, p, train)")
Tensor alpha_dropout(const Tensor& input, double p = 0.5, bool training = true,
                     const Generator& generator = default_generator());

/// Like `alpha_dropout`, but drops whole channels of an (N, C, ...) input.
PLAIT_OP(function, in_place_function, "feature_alpha_dropout(input, p, train)")
Tensor feature_alpha_dropout(const Tensor& input, double p = 0.5, bool training = true,
                             const Generator& generator = default_generator());

}  // namespace plait
