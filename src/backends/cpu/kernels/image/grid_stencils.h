#pragma once

#include <array>
#include <cstdint>

#include "core/layout.h"
#include "ops/attributes/grid_sample.h"

namespace plait::cpu {

/// The elements that a run of a grid's points read. A point's taps are the products of its taps
/// along each axis, and each array has the run's points side by side for each tap.
template <typename T>
struct Stencils {
  static constexpr int64_t kRun = 64;
  static constexpr int64_t kMostTaps = 16;
  template <typename Entry>
  using ByTap = std::array<std::array<Entry, kRun>, kMostTaps>;

  /// Of `count` points, for an image with the layout `input`.
  void place(const GridSampleAttributes& attributes, const Layout& input, const T* coordinates,
             int64_t count, bool with_slopes);
  /// Writes each point's value in the channel that starts at `plane`.
  void sample(const T* plane, T* results, int64_t stride) const;

  int64_t points = 0;
  int64_t taps = 0;
  ByTap<int32_t> is_inside;
  /// From the channel's first element; 0 outside the input.
  ByTap<int64_t> offsets;
  ByTap<T> weights;
  /// The weights' derivatives by each coordinate.
  std::array<ByTap<T>, 3> slopes;
};

}  // namespace plait::cpu
