#pragma once

#include <memory>

#include "vision/pixels.h"

namespace plait::vision {

/// One change to an image of a known size, of which any part can be computed alone.
class Step {
 public:
  virtual ~Step() = default;

  /// Settles that `part` of the result is wanted, and returns the part of the source that it needs.
  virtual Box prepare(Box part) = 0;
  /// `source` is exactly what `prepare(part)` returned.
  virtual Pixels run(const Pixels& source, Box part) const = 0;
};

/// Crops or pads. Where `window` lies outside of the source, `outside`'s mode and fill apply.
std::unique_ptr<Step> window_step(Size source, Box window, const Pad& outside);

enum class Axis : uint8_t { Rows, Columns };

/// Reverses the order of the rows or the columns, of which there are `length`.
std::unique_ptr<Step> flip_step(Axis axis, int64_t length);
std::unique_ptr<Step> resize_step(Axis axis, int64_t before, int64_t after,
                                  Interpolation interpolation);
std::unique_ptr<Step> transpose_step();

}  // namespace plait::vision
