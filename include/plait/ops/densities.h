#pragma once

// The logarithms of common densities, each in one pass over `value`. The arguments broadcast and
// promote as in a pointwise op, and all have gradients. Nothing checks that they lie in their
// domains. Python reaches them through plait.distributions.

#include "plait/schema.h"
#include "plait/tensor.h"

namespace plait {

/// Of the normal distribution with mean `loc` and standard deviation `scale`.
PLAIT_OP(internal)
Tensor normal_log_prob(const Tensor& value, const Tensor& loc, const Tensor& scale);

/// The Kullback-Leibler divergence KL(p || q) of two normal distributions.
PLAIT_OP(internal)
Tensor normal_kl(const Tensor& p_loc, const Tensor& p_scale, const Tensor& q_loc,
                 const Tensor& q_scale);

/// Of the Laplace distribution.
PLAIT_OP(internal)
Tensor laplace_log_prob(const Tensor& value, const Tensor& loc, const Tensor& scale);

/// Of the Cauchy distribution.
PLAIT_OP(internal)
Tensor cauchy_log_prob(const Tensor& value, const Tensor& loc, const Tensor& scale);

/// Of Student's t distribution with `df` degrees of freedom.
PLAIT_OP(internal)
Tensor student_t_log_prob(const Tensor& value, const Tensor& df, const Tensor& loc,
                          const Tensor& scale);

/// Of the gamma distribution with shape `concentration`.
PLAIT_OP(internal)
Tensor gamma_log_prob(const Tensor& value, const Tensor& concentration, const Tensor& rate);

/// Of the beta distribution, in which `concentration1` draws the value towards 1.
PLAIT_OP(internal)
Tensor beta_log_prob(const Tensor& value, const Tensor& concentration1,
                     const Tensor& concentration0);

/// Of the Poisson distribution.
PLAIT_OP(internal)
Tensor poisson_log_prob(const Tensor& value, const Tensor& rate);

}  // namespace plait
