#pragma once

#include <cstdint>
#include <optional>

#include "plait/ops/reduction.h"
#include "plait/schema.h"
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
PLAIT_OP(function)
PLAIT_OP(functional,
         "max_pool1d(input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False, "
         "return_indices=False)")
Tensor max_pool1d(const Tensor& input, const Dims& kernel_size, const MaxPoolOptions& options = {});
PLAIT_OP(function)
PLAIT_OP(functional,
         "max_pool2d(input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False, "
         "return_indices=False)")
Tensor max_pool2d(const Tensor& input, const Dims& kernel_size, const MaxPoolOptions& options = {});
PLAIT_OP(function, autocast(Float32OnCpu))
PLAIT_OP(functional,
         "max_pool3d(input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False, "
         "return_indices=False)")
Tensor max_pool3d(const Tensor& input, const Dims& kernel_size, const MaxPoolOptions& options = {});

/// The same, with each value's position in its flattened channel.
ValuesAndIndices max_pool1d_with_indices(const Tensor& input, const Dims& kernel_size,
                                         const MaxPoolOptions& options = {});
ValuesAndIndices max_pool2d_with_indices(const Tensor& input, const Dims& kernel_size,
                                         const MaxPoolOptions& options = {});
PLAIT_OP(autocast(Float32OnCpu))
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
PLAIT_OP(function, functional,
         "avg_pool1d(input, kernel_size, stride=None, padding=0, ceil_mode=False, "
         "count_include_pad=True)")
Tensor avg_pool1d(const Tensor& input, const Dims& kernel_size, const AvgPoolOptions& options = {});
PLAIT_OP(functional)
Tensor avg_pool2d(const Tensor& input, const Dims& kernel_size, const AvgPoolOptions& options = {});
PLAIT_OP(functional, autocast(Float32OnCpu))
Tensor avg_pool3d(const Tensor& input, const Dims& kernel_size, const AvgPoolOptions& options = {});

/// The means of `output_size` windows that are spread evenly over the input.
PLAIT_OP(function)
Tensor adaptive_avg_pool1d(const Tensor& input, const Dims& output_size);
PLAIT_OP(internal)
Tensor adaptive_avg_pool2d(const Tensor& input, const Dims& output_size);
PLAIT_OP(internal, autocast(Float32OnCpu))
Tensor adaptive_avg_pool3d(const Tensor& input, const Dims& output_size);

/// The largest values of `output_size` windows that are spread evenly over the input.
PLAIT_OP(internal, "adaptive_max_pool1d(input, output_size, return_indices)")
Tensor adaptive_max_pool1d(const Tensor& input, const Dims& output_size);
PLAIT_OP(internal, "adaptive_max_pool2d(input, output_size, return_indices)")
Tensor adaptive_max_pool2d(const Tensor& input, const Dims& output_size);
PLAIT_OP(internal, autocast(Float32OnCpu),
         "adaptive_max_pool3d(input, output_size, return_indices)")
Tensor adaptive_max_pool3d(const Tensor& input, const Dims& output_size);

/// Adaptive max pooling, with each value's position in its flattened channel.
PLAIT_OP(function, "adaptive_max_pool1d(input, output_size)")
ValuesAndIndices adaptive_max_pool1d_with_indices(const Tensor& input, const Dims& output_size);
ValuesAndIndices adaptive_max_pool2d_with_indices(const Tensor& input, const Dims& output_size);
PLAIT_OP(autocast(Float32OnCpu))
ValuesAndIndices adaptive_max_pool3d_with_indices(const Tensor& input, const Dims& output_size);

struct LpPoolOptions {
  /// Left empty, it is the kernel size.
  Dims stride{};
  /// Keeps a last window that reaches past the input.
  bool ceil_mode = false;
};

/// The sum of each window's powers of `norm_type`, to the power of 1 / `norm_type`.
PLAIT_OP(functional)
Tensor lp_pool1d(const Tensor& input, double norm_type, const Dims& kernel_size,
                 const LpPoolOptions& options = {});
PLAIT_OP(functional)
Tensor lp_pool2d(const Tensor& input, double norm_type, const Dims& kernel_size,
                 const LpPoolOptions& options = {});
PLAIT_OP(functional)
Tensor lp_pool3d(const Tensor& input, double norm_type, const Dims& kernel_size,
                 const LpPoolOptions& options = {});

struct MaxUnpoolOptions {
  /// Left empty, it is the kernel size.
  Dims stride{};
  Dims padding = 0;
  /// Picks one of the sizes that the stride leaves open. Batch and channels may come first.
  Dims output_size{};
};

/// Puts the results of max pooling back at their `indices`, among zeros.
PLAIT_OP(functional, autocast(Float32OnCpu))
Tensor max_unpool1d(const Tensor& input, const Tensor& indices, const Dims& kernel_size,
                    const MaxUnpoolOptions& options = {});
PLAIT_OP(functional, autocast(Float32OnCpu))
Tensor max_unpool2d(const Tensor& input, const Tensor& indices, const Dims& kernel_size,
                    const MaxUnpoolOptions& options = {});
PLAIT_OP(functional, autocast(Float32OnCpu))
Tensor max_unpool3d(const Tensor& input, const Tensor& indices, const Dims& kernel_size,
                    const MaxUnpoolOptions& options = {});

}  // namespace plait
