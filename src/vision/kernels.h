#pragma once

// The vector loops over pixels. Strides count pixels.

#include <cstdint>
#include <vector>

#include "vision/pixels.h"

namespace plait::vision {

/// Pillow's precision: a sum of weighted bytes just fits 32 bits.
inline constexpr int kWeightBits = 22;

/// Along one axis, the source lines that each line of a result is a weighted sum of.
struct Taps {
  std::vector<Span> sources;
  /// One for each line of each of `sources`, in fixed point.
  std::vector<int32_t> weights;
};

/// Writes one row for each of `taps.sources`. `source` is the row numbered `first_row`. Rows are
/// read and written in whole blocks, and alpha is lost.
void filter_rows(const Taps& taps, const Pixel* source, int64_t first_row, int64_t source_stride,
                 int64_t width, Pixel* result, int64_t result_stride);

/// `size` is the source's.
void transpose(const Pixel* source, int64_t source_stride, Size size, Pixel* result,
               int64_t result_stride);

void reverse(const Pixel* source, int64_t count, Pixel* result);

/// Writes the first three channels of `count` pixels of 3 or 4 bytes as rows `plane` bytes apart.
void split_channels(const uint8_t* source, int64_t pixel_bytes, int64_t count, uint8_t* result,
                    int64_t plane);

/// (byte / 255 - mean) / deviation, rounded after each step as the separate ops would.
void normalize_bytes(const uint8_t* source, int64_t count, float mean, float deviation,
                     float* result);

}  // namespace plait::vision
