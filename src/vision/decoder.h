#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "plait/vision/io.h"
#include "vision/pixels.h"

namespace plait::vision {

using Bytes = std::span<const uint8_t>;

/// An image whose header has been read. It can be decoded once.
class Decoder {
 public:
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  virtual ~Decoder() = default;

  virtual Size size() const = 0;
  /// The EXIF block from its TIFF header on, if there is one.
  virtual Bytes exif() const = 0;

  virtual bool has_16_bits() const { return false; }

  /// At least `part`, with the colours that Pillow converts it to. Only this may run on threads
  /// of plait's own.
  virtual Pixels decode(Box part) = 0;
  /// (H, W, C) in the file's own depth. Only a file with 16 bits takes a mode but `Unchanged`.
  virtual Tensor decode_values(ImageReadMode mode) = 0;

 protected:
  explicit Decoder(std::string name) : name_(std::move(name)) {}

  [[noreturn]] void refuse(std::string_view reason) const;

 private:
  std::string name_;
};

// `bytes` must outlive a decoder. `name` is for messages.
std::unique_ptr<Decoder> open_jpeg(Bytes bytes, const std::string& name);
std::unique_ptr<Decoder> open_png(Bytes bytes, const std::string& name);

/// A JPEG or PNG image within the limit of pixels, ready to be decoded.
class EncodedImage {
 public:
  EncodedImage(Bytes bytes, const DecodeOptions& options);
  EncodedImage(const std::string& path, const DecodeOptions& options);

  Decoder* operator->() const { return decoder_.get(); }
  /// What its EXIF block asks for, if the options say to heed that.
  Turn turn() const { return turn_; }
  /// All of it, turned.
  Pixels decode_upright() const;

 private:
  void open(Bytes bytes, const std::string& name, const DecodeOptions& options);

  std::shared_ptr<Storage> file_;
  std::unique_ptr<Decoder> decoder_;
  Turn turn_;
};

/// Throws ValueError if there are too many.
void check_pixel_count(Size size, int64_t max_pixels, std::string_view name);

/// A number of `count` bytes at `offset`, or 0 if they are not all there.
uint32_t read_number(Bytes bytes, size_t offset, size_t count, bool big_endian = true);

inline std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace plait::vision
