#pragma once

// A bin's samples form a grid, so the weight of a pixel is that of its row times that of its
// column. Samples that read the same pixel share one tap.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "ops/attributes/roi_align.h"

namespace plait::cpu {

template <typename T>
struct RoiTap {
  /// Of a row or a column, in elements.
  int64_t offset;
  T weight;
};

/// What each bin of one box reads along one axis.
template <typename T>
class RoiAxis {
 public:
  RoiAxis(int64_t bins, int64_t size, int64_t stride) : bins_(bins), size_(size), stride_(stride) {}

  /// Moves on to the box with these coordinates.
  void cover(const RoiAlignAttributes& attributes, T from, T to) {
    const auto scale = static_cast<T>(attributes.spatial_scale);
    const T shift = attributes.aligned ? T{0.5} : T{0};
    const T start = from * scale - shift;
    const T length = to * scale - shift - start;
    const T bin = (attributes.aligned ? length : std::max(length, T{1})) / static_cast<T>(bins_);
    const int64_t samples = attributes.sampling_ratio > 0 ? attributes.sampling_ratio : fit(bin);
    const auto divisor = static_cast<T>(samples);
    taps_.clear();
    limits_.assign(1, 0);
    for (int64_t b = 0; b < bins_; ++b) {
      for (int64_t s = 0; s < samples; ++s) {
        const T within = (static_cast<T>(s) + T{0.5}) * bin / divisor;
        sample(start + static_cast<T>(b) * bin + within, 1 / divisor);
      }
      limits_.push_back(taps_.size());
    }
  }

  int64_t bins() const { return bins_; }
  std::span<const RoiTap<T>> of(int64_t bin) const {
    const auto b = static_cast<size_t>(bin);
    return std::span(taps_).subspan(limits_[b], limits_[b + 1] - limits_[b]);
  }

 private:
  /// About one sample for each pixel. NaN gets none.
  static int64_t fit(T bin) {
    if (!(bin > 0)) return 0;
    return static_cast<int64_t>(std::min(std::ceil(bin), T{RoiAlignAttributes::kMostSamples}));
  }

  /// Up to one pixel outside, a sample reads the edge. Beyond that it is zero.
  void sample(T position, T weight) {
    if (size_ == 0 || !(position >= -1 && position <= static_cast<T>(size_))) return;
    position = std::max(position, T{0});
    const auto before = static_cast<int64_t>(position);
    if (before >= size_ - 1) return add(size_ - 1, weight);
    const T beyond = position - static_cast<T>(before);
    add(before, weight * (1 - beyond));
    add(before + 1, weight * beyond);
  }

  void add(int64_t pixel, T weight) {
    // Samples come in order, so only the bin's latest taps can be of this pixel.
    const size_t recent = std::min<size_t>(taps_.size() - limits_.back(), 3);
    for (RoiTap<T>& tap : std::span(taps_).last(recent)) {
      if (tap.offset == pixel * stride_) {
        tap.weight += weight;
        return;
      }
    }
    taps_.push_back({pixel * stride_, weight});
  }

  int64_t bins_;
  int64_t size_;
  int64_t stride_;
  std::vector<RoiTap<T>> taps_;
  std::vector<size_t> limits_;
};

/// The taps of one box, with the images' and the result's memory at its first channel.
template <typename T>
struct RoiWork {
  const RoiAxis<T>& rows;
  const RoiAxis<T>& columns;
  T* image;
  /// Channels-last.
  T* bins;
  /// How many are to be done, and how many there are.
  int64_t channels;
  int64_t all_channels;
  /// The image's.
  int64_t channel_stride;
};

}  // namespace plait::cpu
