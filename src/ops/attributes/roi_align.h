#pragma once

#include <cstdint>
#include <string_view>

#include "core/fields.h"

namespace plait {

/// Inputs: (N, C, H, W), and (K, 5) boxes in its dtype of computation. Output: (K, C, height,
/// width). A box that names no image gives zeros.
struct RoiAlignAttributes {
  static constexpr std::string_view kName = "roi_align";
  /// Along one side of a bin. It bounds the time that an absurd box can take.
  static constexpr int64_t kMostSamples = 1 << 14;

  int64_t height = 1;
  int64_t width = 1;
  double spatial_scale = 1;
  int64_t sampling_ratio = -1;
  bool aligned = false;
  PLAIT_FIELDS(RoiAlignAttributes, height, width, spatial_scale, sampling_ratio, aligned)

  friend bool operator==(const RoiAlignAttributes&, const RoiAlignAttributes&) = default;
};

/// Inputs: the output's gradient, and the boxes. Output: the input's gradient.
struct RoiAlignBackwardAttributes {
  static constexpr std::string_view kName = "roi_align_backward";
  RoiAlignAttributes forward;
  PLAIT_FIELDS(RoiAlignBackwardAttributes, forward)

  friend bool operator==(const RoiAlignBackwardAttributes&,
                         const RoiAlignBackwardAttributes&) = default;
};

}  // namespace plait
