#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "plait/tensor.h"

namespace plait::vision {

/// A file is no image, or is truncated or corrupt; OSError in Python. The message names the file.
class ImageError : public Error {
 public:
  using Error::Error;
};

/// The content is neither JPEG nor PNG, or is an animated PNG.
class UnknownFormatError : public ImageError {
 public:
  using ImageError::ImageError;
};

/// Pillow refuses images from the same size on.
inline constexpr int64_t kMaxPixels = 178'956'970;

struct DecodeOptions {
  /// Turns a photo as its camera noted.
  bool apply_exif_orientation = false;
  /// A larger image is a ValueError, and is not decoded.
  int64_t max_pixels = kMaxPixels;
};

/// The channels of a decoded image. `Unchanged` gives the file's own, or a palette's indices. In
/// every mode a 16-bit file gives uint16, and others give uint8.
enum class ImageReadMode : uint8_t { Unchanged, Gray, GrayAlpha, Rgb, RgbAlpha };

/// A JPEG or PNG image as a (C, H, W) tensor. The content decides the format.
Tensor decode_image(std::span<const uint8_t> bytes, ImageReadMode mode = ImageReadMode::Unchanged,
                    const DecodeOptions& options = {});
Tensor read_image(const std::string& path, ImageReadMode mode = ImageReadMode::Unchanged,
                  const DecodeOptions& options = {});

}  // namespace plait::vision
