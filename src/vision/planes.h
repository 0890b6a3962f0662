#pragma once

// From interleaved pixels to the planes of a tensor.

#include <cstdint>

#include "vision/pixels.h"

namespace plait::vision {

/// An image (H, W, C) in memory. Strides count bytes, and may be negative.
struct Interleaved {
  const uint8_t* data;
  Size size;
  int64_t channels;
  int64_t row_stride;
  int64_t pixel_stride;
  int64_t channel_stride = 1;
  /// Whether pixels have four bytes, of which the last is no channel but may be read.
  bool has_fourth_byte = false;

  static Interleaved rgb_of(const Pixels& pixels);
};

/// Throws unless there are 1 or `channels` means and deviations, and no deviation is zero.
void check_normalize(const Normalize& normalize, int64_t channels);

// These write a contiguous (C, H, W).
void write_planes(const Interleaved& image, uint8_t* planes);
void write_planes(const Interleaved& image, const Normalize& normalize, float* planes);

Tensor image_normalize(const Interleaved& image, const Normalize& normalize);

}  // namespace plait::vision
