#pragma once

// What an ImageLoader does to each image. These are torchvision's transforms of the same names.

#include <array>
#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "plait/tensor.h"

namespace plait::vision {

struct Size {
  int64_t height = 0;
  int64_t width = 0;

  friend bool operator==(const Size&, const Size&) = default;
};

/// Pillow's filters. All but `Nearest` antialias.
enum class Interpolation : uint8_t { Nearest, Box, Bilinear, Hamming, Bicubic, Lanczos };

enum class PaddingMode : uint8_t { Constant, Edge, Reflect, Symmetric };

struct Resize {
  Size size;
  Interpolation interpolation = Interpolation::Bilinear;
};

/// Keeps the proportions. The short side becomes `size`, or less if the long one would then exceed
/// `max_size`.
struct ResizeShortSide {
  int64_t size = 0;
  Interpolation interpolation = Interpolation::Bilinear;
  std::optional<int64_t> max_size{};
};

/// A negative amount crops.
struct Pad {
  int64_t left = 0;
  int64_t top = 0;
  int64_t right = 0;
  int64_t bottom = 0;
  PaddingMode mode = PaddingMode::Constant;
  std::array<uint8_t, 3> fill{};
};

/// An image that is too small is surrounded by black.
struct CenterCrop {
  Size size;
};

struct RandomCrop {
  Size size;
  Pad padding{};
  /// Adds what the padded image is still short of to both of its sides.
  bool pad_if_needed = false;
};

/// Resizes a crop whose share of the area lies within `scale`, and width / height within `ratio`.
struct RandomResizedCrop {
  Size size;
  std::array<double, 2> scale{0.08, 1.0};
  std::array<double, 2> ratio{3.0 / 4, 4.0 / 3};
  Interpolation interpolation = Interpolation::Bilinear;
};

struct RandomHorizontalFlip {
  double p = 0.5;
};

struct RandomVerticalFlip {
  double p = 0.5;
};

using Transform = std::variant<Resize, ResizeShortSide, Pad, CenterCrop, RandomCrop,
                               RandomResizedCrop, RandomHorizontalFlip, RandomVerticalFlip>;

/// (byte / 255 - mean) / std in float32, with one value for all channels or one for each.
struct Normalize {
  std::vector<float> mean{0};
  std::vector<float> std{1};
};

/// Resizes uint8 CPU images (..., H, W) to the bytes that Pillow would give.
Tensor resize(const Tensor& images, Size size,
              Interpolation interpolation = Interpolation::Bilinear);

/// A uint8 CPU image (H, W, C) as a float32 one (C, H, W), in one pass.
Tensor image_normalize(const Tensor& image, const Normalize& normalize = {});

}  // namespace plait::vision
