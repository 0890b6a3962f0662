#include "plait/vision/io.h"

#include "core/host.h"
#include "plait/ops/indexing.h"
#include "vision/decoder.h"

namespace plait::vision {
namespace {

/// Replaces red by the brightness, as Pillow computes it, and green by alpha.
void make_gray(const Pixels& pixels) {
  for (int64_t y = 0; y < pixels.box.rows.count; ++y) {
    auto* bytes = reinterpret_cast<uint8_t*>(pixels.row(y));
    for (int64_t x = 0; x < pixels.box.columns.count; ++x, bytes += sizeof(Pixel)) {
      bytes[0] = (bytes[0] * 19595 + bytes[1] * 38470 + bytes[2] * 7471 + 0x8000) >> 16;
      bytes[1] = bytes[3];
    }
  }
}

/// (H, W, C), as it is stored.
Tensor decode_as(const EncodedImage& image, ImageReadMode mode) {
  if (mode == ImageReadMode::Unchanged || image->has_16_bits()) return image->decode_values(mode);
  const Pixels pixels = image->decode(Box::whole(image->size()));
  if (mode == ImageReadMode::Gray || mode == ImageReadMode::GrayAlpha) make_gray(pixels);
  // A mode's number is its count of channels.
  return pixels.tensor().narrow(2, 0, static_cast<int64_t>(mode));
}

template <typename Source>
Tensor decode(const Source& source, ImageReadMode mode, const DecodeOptions& options) {
  Tensor values;
  Turn turn;
  // The tensors are new, so no other thread can see their metadata.
  host().run_unlocked([&] {
    const EncodedImage image(source, options);
    values = decode_as(image, mode).permute({2, 0, 1});
    turn = image.turn();
  });
  if (turn.transposes) values = values.transpose(1, 2);
  if (turn.flips_rows) values = flip(values, {1});
  if (turn.flips_columns) values = flip(values, {2});
  return values.contiguous();
}

}  // namespace

Tensor decode_image(std::span<const uint8_t> bytes, ImageReadMode mode,
                    const DecodeOptions& options) {
  return decode(bytes, mode, options);
}

Tensor read_image(const std::string& path, ImageReadMode mode, const DecodeOptions& options) {
  return decode(path, mode, options);
}

}  // namespace plait::vision
