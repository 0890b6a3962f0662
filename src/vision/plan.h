#pragma once

#include <memory>
#include <vector>

#include "core/function_ref.h"
#include "plait/generator.h"
#include "vision/pixels.h"
#include "vision/steps.h"

namespace plait::vision {

/// What becomes of one image, with all random choices made. It needs only the image's size, so it
/// is known before decoding, and each step computes only what the next one reads.
class Plan {
 public:
  Plan(Size stored, Turn turn);

  /// `transform` must have passed `check_transform`.
  void add(const Transform& transform, const Generator& generator);

  /// The result's.
  Size size() const { return size_; }

  /// `decode` gives at least the part of the stored image that it is asked for.
  Pixels run(FunctionRef<Pixels(Box)> decode);

 private:
  void crop(Box box, const Pad& outside = {});
  void pad(const Pad& pad);
  void resize(Size size, Interpolation interpolation);
  void flip(Axis axis);

  std::vector<std::unique_ptr<Step>> steps_;
  Size size_;
};

/// Throws ValueError for settings that suit no image.
void check_transform(const Transform& transform);

}  // namespace plait::vision
