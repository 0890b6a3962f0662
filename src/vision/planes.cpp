#include "vision/planes.h"

#include <algorithm>
#include <vector>

#include "core/check.h"
#include "plait/ops/creation.h"
#include "vision/kernels.h"

namespace plait::vision {
namespace {

/// Writes the channels of row `y` as rows that are `plane` bytes apart.
void split_row(const Interleaved& image, int64_t y, uint8_t* result, int64_t plane) {
  const uint8_t* row = image.data + y * image.row_stride;
  const int64_t width = image.size.width;
  const int64_t step = image.pixel_stride;
  if (image.channels == 3 && image.channel_stride == 1 && (step == 3 || image.has_fourth_byte)) {
    return split_channels(row, step, width, result, plane);
  }
  for (int64_t c = 0; c < image.channels; ++c, row += image.channel_stride, result += plane) {
    if (step == 1) {
      std::copy_n(row, width, result);
    } else {
      for (int64_t x = 0; x < width; ++x) result[x] = row[x * step];
    }
  }
}

float of_channel(const std::vector<float>& values, int64_t channel) {
  return values[values.size() == 1 ? 0 : channel];
}

}  // namespace

Interleaved Interleaved::rgb_of(const Pixels& pixels) {
  constexpr int64_t kBytes = sizeof(Pixel);
  return {.data = reinterpret_cast<const uint8_t*>(pixels.data),
          .size = pixels.box.size(),
          .channels = 3,
          .row_stride = pixels.stride * kBytes,
          .pixel_stride = kBytes,
          .has_fourth_byte = true};
}

void check_normalize(const Normalize& normalize, int64_t channels) {
  const auto suits = [&](const auto& values) {
    return values.size() == 1 || std::ssize(values) == channels;
  };
  PLAIT_CHECK(suits(normalize.mean) && suits(normalize.std),
              "Normalize: expected 1 or {} values of mean and std, but got {} and {}", channels,
              normalize.mean.size(), normalize.std.size());
  PLAIT_CHECK_AS(ValueError, std::ranges::count(normalize.std, 0.0F) == 0,
                 "Normalize: expected no zero in std, but got one");
}

void write_planes(const Interleaved& image, uint8_t* planes) {
  const auto [height, width] = image.size;
  for (int64_t y = 0; y < height; ++y) split_row(image, y, planes + y * width, height * width);
}

void write_planes(const Interleaved& image, const Normalize& normalize, float* planes) {
  const auto [height, width] = image.size;
  std::vector<uint8_t> rows(image.channels * width);
  for (int64_t y = 0; y < height; ++y) {
    split_row(image, y, rows.data(), width);
    for (int64_t c = 0; c < image.channels; ++c) {
      normalize_bytes(rows.data() + c * width, width, of_channel(normalize.mean, c),
                      of_channel(normalize.std, c), planes + (c * height + y) * width);
    }
  }
}

Tensor image_normalize(const Interleaved& image, const Normalize& normalize) {
  check_normalize(normalize, image.channels);
  Tensor planes = empty({image.channels, image.size.height, image.size.width},
                        {.dtype = DType::Float32, .device = Device()});
  write_planes(image, normalize, planes.data_ptr_briefly<float>());
  return planes;
}

Tensor image_normalize(const Tensor& image, const Normalize& normalize) {
  PLAIT_CHECK_AS(TypeError, image.dtype() == DType::UInt8 && image.device().is_cpu(),
                 "image_normalize: expected a uint8 tensor on cpu, but got {} on {}", image.dtype(),
                 image.device());
  PLAIT_CHECK_AS(ValueError, image.dim() == 3, "image_normalize: expected (H, W, C), but got {}",
                 image.shape());
  return image_normalize(Interleaved{image.data_ptr_briefly<uint8_t>(),
                                     {image.size(0), image.size(1)},
                                     image.size(2),
                                     image.stride(0),
                                     image.stride(1),
                                     image.stride(2)},
                         normalize);
}

}  // namespace plait::vision
