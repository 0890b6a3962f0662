#include "vision/crops.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/kernels/random/philox.h"
#include "core/check.h"

namespace plait::vision {
namespace {

constexpr int kCropTries = 10;

/// The first numbers of one stream. No tensor is made, so threads of plait's own can draw them.
class Draws {
 public:
  Draws(const Generator& generator, int64_t count) {
    philox_blocks(generator.next_stream(), 0, (count + 1) / 2, words_.data());
  }

  double uniform(double low, double high) {
    return low + (high - low) * (static_cast<double>(words_[next_++] >> 11) * 0x1p-53);
  }
  int64_t below(int64_t count) {
    return static_cast<int64_t>(static_cast<__uint128_t>(words_[next_++]) * count >> 64);
  }
  Box place(Size image, Size crop) {
    return {{below(image.height - crop.height + 1), crop.height},
            {below(image.width - crop.width + 1), crop.width}};
  }

 private:
  std::array<uint64_t, 2 * kPhiloxBatch> words_;
  size_t next_ = 0;
};

void check_image(const char* op, Size image) {
  PLAIT_CHECK_AS(ValueError, image.height > 0 && image.width > 0,
                 "{}: expected an image with pixels, but got {} x {}", op, image.height,
                 image.width);
}

}  // namespace

double draw_uniform(const Generator& generator) { return Draws(generator, 1).uniform(0, 1); }

int64_t draw_below(int64_t count, const Generator& generator) {
  PLAIT_CHECK_AS(ValueError, count > 0, "expected something to choose from, but got {}", count);
  return Draws(generator, 1).below(count);
}

bool draw_chance(double probability, const Generator& generator) {
  return draw_uniform(generator) < probability;
}

Box draw_crop(Size image, Size crop, const Generator& generator) {
  PLAIT_CHECK_AS(ValueError, crop.height <= image.height && crop.width <= image.width,
                 "RandomCrop: Required crop size ({}, {}) is larger than input image size ({}, {})",
                 crop.height, crop.width, image.height, image.width);
  return Draws(generator, 2).place(image, crop);
}

void check_crop_ranges(std::array<double, 2> scale, std::array<double, 2> ratio) {
  PLAIT_CHECK_AS(ValueError,
                 0 <= scale[0] && scale[0] <= scale[1] && 0 < ratio[0] && ratio[0] <= ratio[1],
                 "RandomResizedCrop: expected a scale from 0 and a ratio above 0, each as (min, "
                 "max), but got ({}, {}) and ({}, {})",
                 scale[0], scale[1], ratio[0], ratio[1]);
}

Box draw_resized_crop(Size image, std::array<double, 2> scale, std::array<double, 2> ratio,
                      const Generator& generator) {
  check_image("RandomResizedCrop", image);
  check_crop_ranges(scale, ratio);
  const auto rows = static_cast<double>(image.height);
  const auto columns = static_cast<double>(image.width);
  Draws draws(generator, 2 * kCropTries + 2);
  for (int attempt = 0; attempt < kCropTries; ++attempt) {
    const double area = rows * columns * draws.uniform(scale[0], scale[1]);
    const double slant = std::exp(draws.uniform(std::log(ratio[0]), std::log(ratio[1])));
    const double height = std::nearbyint(std::sqrt(area / slant));
    const double width = std::nearbyint(std::sqrt(area * slant));
    if (height > 0 && height <= rows && width > 0 && width <= columns) {
      return draws.place(image, {static_cast<int64_t>(height), static_cast<int64_t>(width)});
    }
  }
  Size crop = image;
  if (columns / rows < ratio[0]) crop.height = std::max(std::lrint(columns / ratio[0]), 1L);
  if (columns / rows > ratio[1]) crop.width = std::max(std::lrint(rows * ratio[1]), 1L);
  return {{(image.height - crop.height) / 2, crop.height},
          {(image.width - crop.width) / 2, crop.width}};
}

Size resized_size(Size image, int64_t short_side, std::optional<int64_t> max_size) {
  check_image("resize", image);
  PLAIT_CHECK_AS(ValueError, short_side > 0 && short_side <= INT32_MAX,
                 "resize: expected a size from 1 to {}, but got {}", INT32_MAX, short_side);
  PLAIT_CHECK_AS(ValueError, !max_size || *max_size > short_side,
                 "resize: expected max_size above the size {}, but got {}", short_side, *max_size);
  const auto [shorter, longer] = std::minmax(image.height, image.width);
  int64_t long_side = short_side * longer / shorter;
  if (max_size && long_side > *max_size) {
    short_side = std::max<int64_t>(static_cast<__int128_t>(*max_size) * short_side / long_side, 1);
    long_side = *max_size;
  }
  return image.width <= image.height ? Size{long_side, short_side} : Size{short_side, long_side};
}

int64_t centered(int64_t length, int64_t wanted) {
  // Halves go to the even neighbour, as by Python's `round`.
  if (length >= wanted) return std::lrint(static_cast<double>(length - wanted) / 2);
  return -((wanted - length) / 2);
}

}  // namespace plait::vision
