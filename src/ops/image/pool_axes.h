#pragma once

#include <cstdint>
#include <string_view>

#include "ops/attributes/pooling.h"
#include "plait/ops/pooling.h"
#include "plait/tensor.h"

namespace plait {

/// Checks the arguments of a pooling over the last `spatial_dims` dimensions of `shape`.
PoolAxes sliding_axes(std::string_view op, const Dims& shape, int64_t spatial_dims,
                      const Dims& kernel_size, const MaxPoolOptions& options);
/// The spatial sizes that a max pooling to `shape` started from.
Dims unpooled_size(std::string_view op, const Dims& shape, int64_t spatial_dims,
                   const Dims& kernel_size, const MaxUnpoolOptions& options);
/// For bad arguments PyTorch throws ValueError from average pooling and Error from max pooling.
template <typename Exception>
PoolAxes adaptive_axes(std::string_view op, const Dims& shape, int64_t spatial_dims,
                       const Dims& output_size);

/// Whether the two functions above could have made this axis, or the whole that it is a part of.
bool is_sound(const PoolAxis& axis);

/// An (N, C, ...) shape with each spatial size replaced by this member of its axis.
Dims resized(Dims shape, const PoolAxes& axes, int64_t PoolAxis::*size);

/// The taps in the box that holds every window.
int64_t box_taps(const PoolAxes& axes);

// Tables over the windows and the box's taps, both in row-major order. Positions count the
// elements of a flattened channel.

/// (windows): the position of the first tap.
Tensor window_starts(const PoolAxes& axes, Device device);
/// (taps): the distance from the first tap.
Tensor tap_offsets(const PoolAxes& axes, Device device);
/// (windows, taps): whether the window has this tap.
Tensor tap_mask(const PoolAxes& axes, Device device);
/// (windows): what the window's sum is divided by.
Tensor window_divisors(const AvgPoolAttributes& attributes, Device device);

}  // namespace plait
