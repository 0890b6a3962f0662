#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "core/tensor_view.h"
#include "ops/attributes/convolution.h"

// Kernels are written for three spatial dimensions. Problems with fewer lack the first ones.

namespace plait::cpu {

/// Depth, height and width.
using Triple = std::array<int64_t, 3>;

inline Triple as_triple(const Dims& values, int64_t missing) {
  Triple triple{missing, missing, missing};
  std::copy_backward(values.begin(), values.end(), triple.end());
  return triple;
}

/// One dimension of a ConvolutionGeometry.
struct Axis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;

  /// Where this tap of output 0 lies in the input.
  int64_t shift(int64_t tap) const { return tap * dilation - padding; }
  /// The inputs, with any padding, that lie beneath `count` outputs.
  int64_t reach(int64_t count) const { return (count - 1) * stride + (kernel - 1) * dilation + 1; }
  /// The input that a tap of an output reads, or -1.
  int64_t input_of(int64_t index, int64_t tap) const {
    const int64_t position = index * stride + shift(tap);
    return position >= 0 && position < input ? position : -1;
  }
  /// The output that reads an input with this tap, or -1.
  int64_t output_of(int64_t index, int64_t tap) const {
    const int64_t distance = index - shift(tap);
    return distance >= 0 && distance % stride == 0 && distance / stride < output ? distance / stride
                                                                                 : -1;
  }
};

inline std::array<Axis, 3> axes_of(const ConvolutionGeometry& geometry) {
  std::array<Axis, 3> axes{};
  for (size_t d = 0; d < geometry.rank(); ++d) {
    axes[axes.size() - geometry.rank() + d] = {geometry.input_size[d],  geometry.output_size[d],
                                               geometry.kernel_size[d], geometry.stride[d],
                                               geometry.padding[d],     geometry.dilation[d]};
  }
  return axes;
}

struct Place {
  int64_t sample;
  int64_t z;
  int64_t y;
  int64_t x;

  Place moved(const Triple& by) const { return {sample, z + by[0], y + by[1], x + by[2]}; }
};

/// Numbers places along rows, and on through the planes and the samples.
struct Grid {
  int64_t samples;
  int64_t depth;
  int64_t height;
  int64_t width;

  int64_t count() const { return samples * depth * height * width; }
  bool has_plane(int64_t z) const { return z >= 0 && z < depth; }
  bool has(const Place& place) const {
    return place.sample < samples && has_plane(place.z) && place.y >= 0 && place.y < height &&
           place.x >= 0 && place.x < width;
  }
  int64_t number(const Place& place) const {
    return ((place.sample * depth + place.z) * height + place.y) * width + place.x;
  }
  Place place(int64_t number) const {
    const int64_t row = number / width;
    const int64_t plane = row / height;
    return {plane / depth, plane % depth, row % height, number % width};
  }
};

/// The pixels of a channels-last image without gaps.
struct Volume : Grid {
  explicit Volume(const TensorView& image)
      : Grid{image.shape[0], image.rank() > 4 ? image.shape[2] : 1,
             image.rank() > 3 ? image.shape[image.rank() - 2] : 1, image.shape.back()},
        view(image),
        channels(image.shape[1]) {}

  /// The channels of a pixel, or null if there is none.
  template <typename T>
  T* find(const Place& place) const {
    return has(place) ? view.data<T>() + number(place) * channels : nullptr;
  }

  const TensorView& view;
  int64_t channels;
};

}  // namespace plait::cpu
