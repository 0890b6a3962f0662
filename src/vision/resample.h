#pragma once

// Resizing along one axis, with Pillow's weights and rounding.

#include "vision/kernels.h"
#include "vision/pixels.h"

namespace plait::vision {

/// The taps of the lines `wanted`, when `before` lines become `after`.
Taps make_taps(int64_t before, int64_t after, Span wanted, Interpolation interpolation);

/// Each pass rounds to bytes, so their order shows in the result. This is Pillow 13's.
inline bool resizes_rows_first(Size before, Size after) {
  const int64_t fewer_rows = before.height - after.height;
  return fewer_rows > 0 && fewer_rows > 2 * (before.width - after.width);
}

/// All the lines that `taps` read.
Span reach(const Taps& taps);

// These compute `part` of the result, for whose rows or columns `taps` were made.
Pixels resample_rows(const Pixels& source, const Taps& taps, Box part);
Pixels resample_columns(const Pixels& source, const Taps& taps, Box part);

}  // namespace plait::vision
