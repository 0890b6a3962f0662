#include "vision/plan.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "core/check.h"
#include "vision/crops.h"
#include "vision/resample.h"

namespace plait::vision {
namespace {

/// Of any image along the way. It keeps products of sides far from overflow.
constexpr int64_t kMaxSide = int64_t{1} << 28;

template <typename... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <typename... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

void check_size(const char* op, Size size) {
  const auto [least, most] = std::minmax(size.height, size.width);
  PLAIT_CHECK_AS(ValueError, least > 0 && most <= kMaxSide,
                 "{}: expected a result with sides from 1 to {}, but got {} x {}", op, kMaxSide,
                 size.height, size.width);
}

void check_padding(const Pad& pad) {
  for (const int64_t amount : {pad.left, pad.top, pad.right, pad.bottom}) {
    PLAIT_CHECK_AS(ValueError, amount >= -kMaxSide && amount <= kMaxSide,
                   "Pad: expected amounts of at most {}, but got {}", kMaxSide, amount);
  }
}

}  // namespace

void check_transform(const Transform& transform) {
  std::visit(Overloaded{
                 [](const Resize& resize) { check_size("Resize", resize.size); },
                 [](const ResizeShortSide& resize) {
                   check_size("Resize", resized_size({1, 1}, resize.size, resize.max_size));
                 },
                 [](const Pad& pad) { check_padding(pad); },
                 [](const CenterCrop& crop) { check_size("CenterCrop", crop.size); },
                 [](const RandomCrop& crop) {
                   check_size("RandomCrop", crop.size);
                   check_padding(crop.padding);
                 },
                 [](const RandomResizedCrop& crop) {
                   check_size("RandomResizedCrop", crop.size);
                   check_crop_ranges(crop.scale, crop.ratio);
                 },
                 [](const auto& flip) {
                   PLAIT_CHECK_AS(ValueError, flip.p >= 0 && flip.p <= 1,
                                  "a random flip expected p from 0 to 1, but got {}", flip.p);
                 },
             },
             transform);
}

Plan::Plan(Size stored, Turn turn) : size_(stored) {
  if (turn.transposes) {
    steps_.push_back(transpose_step());
    std::swap(size_.height, size_.width);
  }
  if (turn.flips_columns) flip(Axis::Columns);
  if (turn.flips_rows) flip(Axis::Rows);
}

void Plan::add(const Transform& transform, const Generator& generator) {
  const Overloaded cases{
      [&](const Resize& step) { resize(step.size, step.interpolation); },
      [&](const ResizeShortSide& step) {
        resize(resized_size(size_, step.size, step.max_size), step.interpolation);
      },
      [&](const Pad& step) { pad(step); },
      [&](const CenterCrop& step) {
        const auto [height, width] = step.size;
        crop({{centered(size_.height, height), height}, {centered(size_.width, width), width}});
      },
      [&](const RandomCrop& step) {
        pad(step.padding);
        if (step.pad_if_needed) {
          Pad more = step.padding;
          more.left = more.right = std::max<int64_t>(step.size.width - size_.width, 0);
          more.top = more.bottom = std::max<int64_t>(step.size.height - size_.height, 0);
          pad(more);
        }
        crop(draw_crop(size_, step.size, generator));
      },
      [&](const RandomResizedCrop& step) {
        crop(draw_resized_crop(size_, step.scale, step.ratio, generator));
        resize(step.size, step.interpolation);
      },
      [&](const RandomHorizontalFlip& step) {
        if (draw_chance(step.p, generator)) flip(Axis::Columns);
      },
      [&](const RandomVerticalFlip& step) {
        if (draw_chance(step.p, generator)) flip(Axis::Rows);
      },
  };
  std::visit(cases, transform);
}

void Plan::crop(Box box, const Pad& outside) {
  check_size("Pad", box.size());
  steps_.push_back(window_step(size_, box, outside));
  size_ = box.size();
}

void Plan::pad(const Pad& pad) {
  const auto widened = [](int64_t length, int64_t before, int64_t after) {
    return Span{-before, before + length + after};
  };
  const auto apply = [&](auto part_of) {
    crop({widened(size_.height, part_of(pad.top), part_of(pad.bottom)),
          widened(size_.width, part_of(pad.left), part_of(pad.right))},
         pad);
  };
  if (pad.mode == PaddingMode::Constant) return apply(std::identity());
  // What is cut from one side must not show in the reflection at the other.
  apply([](int64_t amount) { return std::min<int64_t>(amount, 0); });
  apply([](int64_t amount) { return std::max<int64_t>(amount, 0); });
}

void Plan::resize(Size size, Interpolation interpolation) {
  check_size("Resize", size);
  const auto pass = [&](Axis axis, int64_t& before, int64_t after) {
    if (before == after) return;
    steps_.push_back(resize_step(axis, std::exchange(before, after), after, interpolation));
  };
  if (resizes_rows_first(size_, size)) pass(Axis::Rows, size_.height, size.height);
  pass(Axis::Columns, size_.width, size.width);
  pass(Axis::Rows, size_.height, size.height);
}

void Plan::flip(Axis axis) {
  steps_.push_back(flip_step(axis, axis == Axis::Rows ? size_.height : size_.width));
}

Pixels Plan::run(FunctionRef<Pixels(Box)> decode) {
  std::vector<Box> parts(steps_.size() + 1, Box::whole(size_));
  for (size_t i = steps_.size(); i > 0; --i) parts[i - 1] = steps_[i - 1]->prepare(parts[i]);
  Pixels pixels = decode(parts[0]).within(parts[0]);
  for (size_t i = 0; i < steps_.size(); ++i) pixels = steps_[i]->run(pixels, parts[i + 1]);
  return pixels;
}

}  // namespace plait::vision
