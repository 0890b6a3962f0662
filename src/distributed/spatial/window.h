#pragma once

#include <cstdint>
#include <functional>

#include "distributed/spatial/tiling.h"

namespace plait {
struct ConvolutionGeometry;
struct PoolAxis;
struct ResampleAxis;
}  // namespace plait

namespace plait::distributed {

/// One dimension of a convolution, a pooling or a resampling. Every halo follows from what each
/// output reads, which covers stride, dilation, padding and uneven tiles alike.
struct Window {
  int64_t outputs = 0;
  /// Within the input. Neither end falls as the output rises.
  std::function<Range(int64_t output)> read_by;

  /// Windows of `span` positions, of which the first starts `padding` before the input.
  static Window sliding(int64_t inputs, int64_t outputs, int64_t span, int64_t stride,
                        int64_t padding);

  /// The inputs that some outputs read.
  Range inputs_of(Range some) const;
  /// The outputs that read any of some inputs.
  Range readers_of(Range some) const;
};

/// `dtype` is the image's, in which a resampling rounds its positions.
Window window_of(const PoolAxis& axis, DType dtype);
Window window_of(const ResampleAxis& axis, DType dtype);
/// `dim` is counted from the image's first dimension.
Window window_of(const ConvolutionGeometry& whole, int64_t dim);
/// The outputs of a convolution from which its transpose computes a part of the input.
Range read_by_transpose(const ConvolutionGeometry& whole, int64_t dim, Range part);

/// The geometry between a part of the input and a part of the output.
ConvolutionGeometry between(ConvolutionGeometry geometry, const Box& input, const Box& output);
/// The same for an axis of a pooling or a resampling.
template <typename Axis>
Axis between(Axis axis, Range input, Range output) {
  axis.part = {axis.input, axis.output, input.begin, output.begin};
  axis.input = input.size();
  axis.output = output.size();
  return axis;
}

/// What each rank needs of a source of `shape`, for its tile of `result`. `needs` takes a spatial
/// dimension, counted from the tensor's first, and a part of that.
Tiling needed_for(const Tiling& result, const Dims& shape,
                  const std::function<Range(int64_t dim, Range part)>& needs);

/// The tiling of an image that a window op makes from `source`.
Tiling tiling_of_result(const Tiling& source, const Dims& shape);

}  // namespace plait::distributed
