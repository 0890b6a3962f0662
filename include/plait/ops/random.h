#pragma once

#include <cstdint>
#include <optional>

#include "plait/generator.h"
#include "plait/schema.h"
#include "plait/tensor.h"

// Samples do not depend on the thread count or the strides. Normal samples can differ in their last
// bits between processors; all others are the same everywhere.

namespace plait {

/// Uniform samples from [0, 1).
PLAIT_OP(function, deciding_out, "rand(*size, generator=None, **options)")
Tensor rand(const Dims& shape, const TensorOptions& options = {},
            const Generator& generator = default_generator());

/// Normal samples with mean 0 and variance 1.
PLAIT_OP(function, deciding_out, "randn(*size, generator=None, **options)")
Tensor randn(const Dims& shape, const TensorOptions& options = {},
             const Generator& generator = default_generator());

/// Uniform samples of the integers in [low, high); int64 unless a dtype is given.
PLAIT_OP(function, deciding_out, "randint(high, size, *, generator=None, **options)", low = 0)
PLAIT_OP(function, deciding_out, "randint(low, high, size, *, generator=None, **options)")
Tensor randint(int64_t low, int64_t high, const Dims& shape, const TensorOptions& options = {},
               const Generator& generator = default_generator());

/// The integers in [0, n), shuffled; int64 unless a dtype is given.
PLAIT_OP(function, deciding_out)
Tensor randperm(int64_t n, const TensorOptions& options = {},
                const Generator& generator = default_generator());

/// `rand` with the input's shape, and by default its dtype and device.
PLAIT_OP(function)
Tensor rand_like(const Tensor& input, const TensorOptions& options = {},
                 MemoryFormat format = MemoryFormat::Preserve,
                 const Generator& generator = default_generator());

/// `randn` with the input's shape, and by default its dtype and device.
PLAIT_OP(function)
Tensor randn_like(const Tensor& input, const TensorOptions& options = {},
                  MemoryFormat format = MemoryFormat::Preserve,
                  const Generator& generator = default_generator());

/// `randint` with the input's shape, and by default its dtype and device.
PLAIT_OP(function, "randint_like(input, high, *, generator=None, **options, memory_format=None)",
         low = 0)
PLAIT_OP(function)
Tensor randint_like(const Tensor& input, int64_t low, int64_t high,
                    const TensorOptions& options = {}, MemoryFormat format = MemoryFormat::Preserve,
                    const Generator& generator = default_generator());

/// Normal samples that share one `mean` and `std`.
PLAIT_OP(function, deciding_out, "normal(mean, std, size, *, generator=None, **options)")
Tensor normal(double mean, double std, const Dims& shape, const TensorOptions& options = {},
              const Generator& generator = default_generator());

/// One sample for each broadcast pair of `mean` and `std`. As in PyTorch, their gradients are zero.
PLAIT_OP(function, out, "normal(mean, std=1.0, *, generator=None)")
Tensor normal(const Operand& mean, const Operand& std,
              const Generator& generator = default_generator());

/// 1 with the probability that each element gives, and otherwise 0.
PLAIT_OP(function, method, out, "bernoulli(input, *, generator=None)")
Tensor bernoulli(const Tensor& probabilities, const Generator& generator = default_generator());

/// 1 with probability `p` and otherwise 0, in the shape and dtype of `input`.
PLAIT_OP(function, method)
Tensor bernoulli(const Tensor& input, double p, const Generator& generator = default_generator());

/// Fills with values in [from, to). In every dtype they stay below `to` after rounding.
PLAIT_OP(method, "uniform_(input, from_=0, to=1, *, generator=None)")
const Tensor& uniform_(const Tensor& tensor, double from = 0, double to = 1,
                       const Generator& generator = default_generator());

/// Fills with normal samples.
PLAIT_OP(method, "normal_(input, mean=0, std=1, *, generator=None)")
const Tensor& normal_(const Tensor& tensor, double mean = 0, double std = 1,
                      const Generator& generator = default_generator());

/// Fills with 1 with probability `p`, which broadcasts if it is a tensor, and otherwise with 0.
PLAIT_OP(method)
const Tensor& bernoulli_(const Tensor& tensor, const Operand& p = 0.5,
                         const Generator& generator = default_generator());

/// Fills with integers in [from, to). Without `to`, they go as far as the dtype holds every one.
PLAIT_OP(method, "random_(input, to=None, *, generator=None)")
PLAIT_OP(method, "random_(input, from_, to, *, generator=None)")
const Tensor& random_(const Tensor& tensor, int64_t from = 0, std::optional<int64_t> to = {},
                      const Generator& generator = default_generator());

/// In training, zeroes each element with probability `p` and scales the others by 1 / (1 - p).
/// Otherwise returns `input` itself.
PLAIT_OP(function, in_place_function, "dropout(input, p, train)")
Tensor dropout(const Tensor& input, double p = 0.5, bool training = true,
               const Generator& generator = default_generator());
const Tensor& dropout_(const Tensor& input, double p = 0.5, bool training = true,
                       const Generator& generator = default_generator());

/// Like `dropout`, but zeroes whole channels of an (N, C, ...) input.
PLAIT_OP(function, in_place_function, "feature_dropout(input, p, train)")
Tensor feature_dropout(const Tensor& input, double p = 0.5, bool training = true,
                       const Generator& generator = default_generator());
const Tensor& feature_dropout_(const Tensor& input, double p = 0.5, bool training = true,
                               const Generator& generator = default_generator());

}  // namespace plait
