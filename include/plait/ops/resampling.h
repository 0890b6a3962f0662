#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "plait/schema.h"
#include "plait/tensor.h"

namespace plait {

/// Linear is for one spatial dimension, Bilinear and Bicubic for two, and Trilinear for three.
enum class InterpolationMode : uint8_t {
  /// The input element under the first corner of each output element.
  Nearest,
  /// The input element under the centre of each output element.
  NearestExact,
  Linear,
  Bilinear,
  Bicubic,
  Trilinear,
  /// Adaptive average pooling.
  Area,
};

/// Exactly one of `size` and `scale_factor` is needed, with one entry for each spatial dimension or
/// one for all of them.
struct InterpolateOptions {
  Dims size{};
  std::vector<double> scale_factor{};
  InterpolationMode mode = InterpolationMode::Nearest;
  /// Lines up the centres of the corner elements, in place of their outer corners. It is for the
  /// linear and cubic modes.
  std::optional<bool> align_corners{};
  /// Uses `scale_factor` only to find the size, and samples by the ratio of the sizes.
  bool recompute_scale_factor = false;
  /// Widens the filter when shrinking, as Pillow does. It is for Bilinear and Bicubic.
  bool antialias = false;
};

/// Resizes the one to three spatial dimensions of (N, C, ...), to `size` or by `scale_factor`.
/// `align_corners` lines up the centres of the corner elements, in place of their outer corners.
/// With `recompute_scale_factor`, the factor only decides the size. `antialias` widens the filter
/// when shrinking, as Pillow does.
PLAIT_OP(functional, via(resize),
         "interpolate(input, size=None, scale_factor=None, mode='nearest', align_corners=None, "
         "recompute_scale_factor=None, antialias=False)")
Tensor interpolate(const Tensor& input, const InterpolateOptions& options);

enum class GridSampleMode : uint8_t { Bilinear, Nearest, Bicubic };
/// What lies outside the input.
enum class GridPadding : uint8_t { Zeros, Border, Reflection };

struct GridSampleOptions {
  GridSampleMode mode = GridSampleMode::Bilinear;
  GridPadding padding_mode = GridPadding::Zeros;
  /// Whether -1 and 1 are the centres of the corner elements, in place of their outer corners.
  bool align_corners = false;
};

/// Reads (N, C, H, W) at the points (x, y) of a grid (N, H', W', 2), or (N, C, D, H, W) at the
/// points (x, y, z) of a grid (N, D', H', W', 3). Coordinates from -1 to 1 span the input.
PLAIT_OP(functional, autocast(Float32),
         "grid_sample(input, grid, mode='bilinear', padding_mode='zeros', align_corners=None)")
Tensor grid_sample(const Tensor& input, const Tensor& grid, const GridSampleOptions& options = {});

/// The grid that `grid_sample` needs to apply the affine maps `theta`, which are (N, 2, 3) or
/// (N, 3, 4). `size` is the shape of the sampled result.
PLAIT_OP(functional, "affine_grid(theta, size, align_corners=None)")
Tensor affine_grid(const Tensor& theta, const Dims& size, bool align_corners = false);

}  // namespace plait
