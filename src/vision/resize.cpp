// Resizes the planes of a tensor, three at a time as the channels of one image.

#include <algorithm>
#include <vector>

#include "backends/cpu/runtime/threads.h"
#include "core/check.h"
#include "core/host.h"
#include "plait/ops/creation.h"
#include "vision/planes.h"
#include "vision/resample.h"

namespace plait::vision {
namespace {

constexpr int64_t kChannels = 3;

/// `planes` has up to three channels. The last stands in for any that are missing.
Pixels interleaved(const Interleaved& planes) {
  Pixels pixels(Box::whole(planes.size));
  const auto offset = [&](int64_t c) {
    return std::min(c, planes.channels - 1) * planes.channel_stride;
  };
  for (int64_t y = 0; y < planes.size.height; ++y) {
    const uint8_t* red = planes.data + y * planes.row_stride;
    const uint8_t* green = red + offset(1);
    const uint8_t* blue = red + offset(2);
    const auto join = [=, row = pixels.row(y), width = planes.size.width](int64_t step) {
      for (int64_t x = 0; x < width; ++x) {
        row[x] = Pixel{red[x * step]} | Pixel{green[x * step]} << 8U | Pixel{blue[x * step]} << 16U;
      }
    };
    // With a step that it knows, the compiler uses vectors.
    planes.pixel_stride == 1 ? join(1) : join(planes.pixel_stride);
  }
  return pixels;
}

/// `rows` and `columns` are the taps of the whole result.
Pixels resampled(Pixels pixels, Size size, const Taps& rows, const Taps& columns) {
  const auto resize_rows = [&] {
    if (pixels.box.rows.count == size.height) return;
    pixels = resample_rows(pixels, rows, {{0, size.height}, pixels.box.columns});
  };
  if (resizes_rows_first(pixels.box.size(), size)) resize_rows();
  if (pixels.box.columns.count != size.width) {
    pixels = resample_columns(pixels, columns, {pixels.box.rows, {0, size.width}});
  }
  resize_rows();
  return pixels;
}

}  // namespace

Tensor resize(const Tensor& images, Size size, Interpolation interpolation) {
  PLAIT_CHECK_AS(TypeError, images.dtype() == DType::UInt8 && images.device().is_cpu(),
                 "resize: expected a uint8 tensor on cpu, but got {} on {}", images.dtype(),
                 images.device());
  PLAIT_CHECK_AS(ValueError, images.dim() >= 2 && images.size(-2) > 0 && images.size(-1) > 0,
                 "resize: expected images (..., H, W) with pixels, but got {}", images.shape());
  PLAIT_CHECK_AS(ValueError, size.height > 0 && size.width > 0,
                 "resize: expected a positive size, but got {} x {}", size.height, size.width);
  const Size before{images.size(-2), images.size(-1)};
  Dims shape = images.shape();
  shape[shape.rank() - 2] = size.height;
  shape.back() = size.width;
  Tensor result = empty(shape, {.dtype = DType::UInt8, .device = Device()});
  if (result.numel() == 0) return result;

  const Tensor planes = images.reshape({-1, before.height, before.width});
  const uint8_t* source = planes.data_ptr_briefly<uint8_t>();
  auto* target = result.data_ptr_briefly<uint8_t>();
  const int64_t count = planes.size(0);
  const Dims strides{planes.stride(0), planes.stride(1), planes.stride(2)};
  const Taps rows = make_taps(before.height, size.height, {0, size.height}, interpolation);
  const Taps columns = make_taps(before.width, size.width, {0, size.width}, interpolation);
  const auto resize_groups = [&](int64_t begin, int64_t end) {
    for (int64_t first = begin * kChannels; first < end * kChannels; first += kChannels) {
      const int64_t channels = std::min(kChannels, count - first);
      const Interleaved group{
          source + first * strides[0], before, channels, strides[1], strides[2], strides[0]};
      const Pixels pixels = resampled(interleaved(group), size, rows, columns);
      Interleaved resized = Interleaved::rgb_of(pixels);
      resized.channels = channels;
      write_planes(resized, target + first * size.height * size.width);
    }
  };
  host().run_unlocked([&] {
    cpu::parallel_for((count + kChannels - 1) / kChannels,
                      cpu::grain_for(before.height * before.width), resize_groups);
  });
  return result;
}

}  // namespace plait::vision
