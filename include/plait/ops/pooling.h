#pragma once

#include <cstdint>
#include <optional>

#include "plait/ops/reduction.h"
#include "plait/tensor.h"

// Inputs are (N, C, ...) or (C, ...). A size is one number, or one for each spatial dimension.

namespace plait {

struct MaxPoolOptions {
  /// Left empty, it is the kernel size.
  Dims stride{};
  Dims padding = 0;
  Dims dilation = 1;
  /// Keeps a last window that reaches past the padded input.
  bool ceil_mode = false;
};

/// The largest value in each window. NaN wins, and the first of equal values gets the gradient.
Tensor max_pool1d(const Tensor& input, const Dims& kernel_size, const MaxPoolOptions& options = {});
Tensor max_pool2d(const Tensor& input, const Dims& kernel_size, const MaxPoolOptions& options = {});
Tensor max_pool3d(const Tensor& input, const Dims& kernel_size, const MaxPoolOptions& options = {});

/// The same, with each value's position in its flattened channel.
ValuesAndIndices max_pool1d_with_indices(const Tensor& input, const Dims& kernel_size,
                                         const MaxPoolOptions& options = {});
ValuesAndIndices max_pool2d_with_indices(const Tensor& input, const Dims& kernel_size,
                                         const MaxPoolOptions& options = {});
ValuesAndIndices max_pool3d_with_indices(const Tensor& input, const Dims& kernel_size,
                                         const MaxPoolOptions& options = {});

struct AvgPoolOptions {
  /// Left empty, it is the kernel size.
  Dims stride{};
  Dims padding = 0;
  /// Keeps a last window that reaches past the padded input.
  bool ceil_mode = false;
  /// Whether the padding's zeros count in the mean.
  bool count_include_pad = true;
  /// Divides each window's sum in place of its count.
  std::optional<int64_t> divisor_override{};
};

/// The mean of each window.
Tensor avg_pool1d(const Tensor& input, const Dims& kernel_size, const AvgPoolOptions& options = {});
Tensor avg_pool2d(const Tensor& input, const Dims& kernel_size, const AvgPoolOptions& options = {});
Tensor avg_pool3d(const Tensor& input, const Dims& kernel_size, const AvgPoolOptions& options = {});

// Adaptive pooling spreads `output_size` windows evenly over the input.
Tensor adaptive_avg_pool1d(const Tensor& input, const Dims& output_size);
Tensor adaptive_avg_pool2d(const Tensor& input, const Dims& output_size);
Tensor adaptive_avg_pool3d(const Tensor& input, const Dims& output_size);

Tensor adaptive_max_pool1d(const Tensor& input, const Dims& output_size);
Tensor adaptive_max_pool2d(const Tensor& input, const Dims& output_size);
Tensor adaptive_max_pool3d(const Tensor& input, const Dims& output_size);

ValuesAndIndices adaptive_max_pool1d_with_indices(const Tensor& input, const Dims& output_size);
ValuesAndIndices adaptive_max_pool2d_with_indices(const Tensor& input, const Dims& output_size);
ValuesAndIndices adaptive_max_pool3d_with_indices(const Tensor& input, const Dims& output_size);

}  // namespace plait
