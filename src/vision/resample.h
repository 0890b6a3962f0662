#pragma once

// Resizing along one axis, with Pillow's weights and rounding.

#include "vision/kernels.h"
#include "vision/pixels.h"

namespace plait::vision {

/// The taps of the lines `wanted`, when `before` lines become `after`.
Taps make_taps(int64_t before, int64_t after, Span wanted, Interpolation interpolation);

/// All the lines that `taps` read.
Span reach(const Taps& taps);

// These compute `part` of the result, for whose rows or columns `taps` were made.
Pixels resample_rows(const Pixels& source, const Taps& taps, Box part);
Pixels resample_columns(const Pixels& source, const Taps& taps, Box part);

}  // namespace plait::vision
