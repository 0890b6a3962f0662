#pragma once

#include <cstdint>
#include <optional>

#include "plait/generator.h"
#include "plait/tensor.h"

// Samples do not depend on the thread count or the strides. Normal samples can differ in their last
// bits between processors; all others are the same everywhere.

namespace plait {

/// Uniform in [0, 1).
Tensor rand(const Dims& shape, const TensorOptions& options = {},
            const Generator& generator = default_generator());
/// Normal, with mean 0 and variance 1.
Tensor randn(const Dims& shape, const TensorOptions& options = {},
             const Generator& generator = default_generator());
/// Uniform over the integers in [low, high); int64 unless `options` has a dtype.
Tensor randint(int64_t low, int64_t high, const Dims& shape, const TensorOptions& options = {},
               const Generator& generator = default_generator());
/// The integers in [0, n), shuffled; int64 unless `options` has a dtype.
Tensor randperm(int64_t n, const TensorOptions& options = {},
                const Generator& generator = default_generator());

// These take the shape, and whatever `options` leaves open, from `input`.
Tensor rand_like(const Tensor& input, const TensorOptions& options = {},
                 MemoryFormat format = MemoryFormat::Preserve,
                 const Generator& generator = default_generator());
Tensor randn_like(const Tensor& input, const TensorOptions& options = {},
                  MemoryFormat format = MemoryFormat::Preserve,
                  const Generator& generator = default_generator());
Tensor randint_like(const Tensor& input, int64_t low, int64_t high,
                    const TensorOptions& options = {}, MemoryFormat format = MemoryFormat::Preserve,
                    const Generator& generator = default_generator());

Tensor normal(double mean, double std, const Dims& shape, const TensorOptions& options = {},
              const Generator& generator = default_generator());
/// One sample for each broadcast pair of `mean` and `std`. As in PyTorch, their gradients are zero.
Tensor normal(const Operand& mean, const Operand& std,
              const Generator& generator = default_generator());

/// 1 with the probability that each element gives, and otherwise 0.
Tensor bernoulli(const Tensor& probabilities, const Generator& generator = default_generator());

/// Fills with values in [from, to). In every dtype they stay below `to` after rounding.
const Tensor& uniform_(const Tensor& tensor, double from = 0, double to = 1,
                       const Generator& generator = default_generator());
const Tensor& normal_(const Tensor& tensor, double mean = 0, double std = 1,
                      const Generator& generator = default_generator());
/// Fills with 1 with probability `p`, which broadcasts if it is a tensor, and otherwise with 0.
const Tensor& bernoulli_(const Tensor& tensor, const Operand& p = 0.5,
                         const Generator& generator = default_generator());
/// Fills with integers in [from, to). Without `to`, they go as far as the dtype holds every one.
const Tensor& random_(const Tensor& tensor, int64_t from = 0, std::optional<int64_t> to = {},
                      const Generator& generator = default_generator());

/// In training, zeroes each element with probability `p` and scales the others by 1 / (1 - p).
/// Otherwise returns `input` itself.
Tensor dropout(const Tensor& input, double p = 0.5, bool training = true,
               const Generator& generator = default_generator());
const Tensor& dropout_(const Tensor& input, double p = 0.5, bool training = true,
                       const Generator& generator = default_generator());

/// Like `dropout`, but zeroes whole channels of an (N, C, ...) input.
Tensor feature_dropout(const Tensor& input, double p = 0.5, bool training = true,
                       const Generator& generator = default_generator());
const Tensor& feature_dropout_(const Tensor& input, double p = 0.5, bool training = true,
                               const Generator& generator = default_generator());

}  // namespace plait
