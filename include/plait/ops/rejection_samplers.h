#pragma once

// Samplers that draw until a sample is accepted, one for each element of their floating-point
// parameters. Devices run them on the CPU.

#include "plait/generator.h"
#include "plait/schema.h"
#include "plait/tensor.h"

namespace plait {

/// Gamma samples with these shapes and a rate of 1, and NaN for a negative shape. None is below the
/// dtype's smallest normal value. A sample's gradient is that of its quantile.
PLAIT_OP(internal, "standard_gamma(input, generator=None)")
Tensor standard_gamma(const Tensor& concentration,
                      const Generator& generator = default_generator());

/// A Dirichlet sample for each vector along the last dimension, with a gradient. Its entries lie
/// strictly between 0 and 1.
PLAIT_OP(internal, "sample_dirichlet(input, generator=None)")
Tensor sample_dirichlet(const Tensor& concentration,
                        const Generator& generator = default_generator());

/// Von Mises angles around 0, from -pi to pi, and NaN for a negative concentration.
PLAIT_OP(internal, "standard_von_mises(input, generator=None)")
Tensor standard_von_mises(const Tensor& concentration,
                          const Generator& generator = default_generator());

/// The number of successes in `count` trials, each of probability `prob`.
PLAIT_OP(function, "binomial(count, prob, generator=None)")
Tensor binomial(const Tensor& count, const Tensor& prob,
                const Generator& generator = default_generator());

}  // namespace plait
