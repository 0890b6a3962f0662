#pragma once

// The sizes, crops and flips that transforms choose. Python's transforms call these too, so that
// one seed gives the same image on either path. Each draw takes one stream from its generator.

#include <array>
#include <cstdint>
#include <optional>

#include "plait/generator.h"
#include "vision/pixels.h"

namespace plait::vision {

/// In [0, 1).
double draw_uniform(const Generator& generator);
/// In [0, count).
int64_t draw_below(int64_t count, const Generator& generator);
bool draw_chance(double probability, const Generator& generator);

Box draw_crop(Size image, Size crop, const Generator& generator);
/// After ten tries that do not fit, it is the largest central crop within `ratio`.
Box draw_resized_crop(Size image, std::array<double, 2> scale, std::array<double, 2> ratio,
                      const Generator& generator);
void check_crop_ranges(std::array<double, 2> scale, std::array<double, 2> ratio);

/// What `ResizeShortSide` makes of an image.
Size resized_size(Size image, int64_t short_side, std::optional<int64_t> max_size);

/// Where the middle `wanted` of `length` lines start. It is negative if there are too few.
int64_t centered(int64_t length, int64_t wanted);

}  // namespace plait::vision
