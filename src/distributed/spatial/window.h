#pragma once

#include <cstdint>
#include <functional>

#include "distributed/spatial/tiling.h"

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

/// What each rank needs of a source of `shape`, for its tile of `result`. `needs` takes a spatial
/// dimension, counted from the tensor's first, and a part of that.
Tiling needed_for(const Tiling& result, const Dims& shape,
                  const std::function<Range(int64_t dim, Range part)>& needs);

/// The tiling of an image that a window op makes from `source`.
Tiling tiling_of_result(const Tiling& source, const Dims& shape);

}  // namespace plait::distributed
