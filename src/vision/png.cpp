#include <png.h>

#include <algorithm>
#include <new>

#include "core/check.h"
#include "core/function_ref.h"
#include "plait/ops/creation.h"
#include "vision/decoder.h"

namespace plait::vision {
namespace {

/// The data of the first chunk of this type, if there is one.
Bytes find_chunk(Bytes file, std::string_view type) {
  constexpr size_t kField = 4;  // a chunk is a length, a type, its data and a checksum
  for (size_t at = 2 * kField; at + 3 * kField <= file.size();) {
    const size_t length = read_number(file, at, kField);
    const bool is_wanted = as_text(file.subspan(at + kField, kField)) == type;
    at += 2 * kField;
    if (is_wanted) return file.subspan(at, std::min(length, file.size() - at));
    at += length + kField;
  }
  return {};
}

class PngDecoder final : public Decoder {
 public:
  PngDecoder(Bytes bytes, const std::string& name) : Decoder(name), file_(bytes), unread_(bytes) {}
  ~PngDecoder() override { png_destroy_read_struct(&png_, &info_, nullptr); }

  void read_header() {
    png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error,
                                  [](png_structp, png_const_charp /*warning*/) {});
    info_ = png_create_info_struct(png_);
    if (info_ == nullptr) throw std::bad_alloc();
    guarded([&] {
      png_set_read_fn(png_, this, on_read);
      // Skips all but what pixels need. Compressed text and profiles could be of any size.
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_read_info(png_, info_);
    });
  }

  Size size() const override {
    return {png_get_image_height(png_, info_), png_get_image_width(png_, info_)};
  }

  /// The chunk may follow the pixels, where libpng finds it too late.
  Bytes exif() const override { return find_chunk(file_, "eXIf"); }

  bool has_16_bits() const override { return png_get_bit_depth(png_, info_) == 16; }

  /// It decodes all rows, since only their checksum shows that the first ones are sound.
  Pixels decode(Box /*part*/) override {
    png_set_strip_16(png_);
    start(ImageReadMode::RgbAlpha);
    Pixels pixels(Box::whole(size()));
    read_rows(pixels.data, pixels.stride * sizeof(Pixel));
    return pixels;
  }

  Tensor decode_values(ImageReadMode mode) override {
    start(mode);
    const auto [height, width] = size();
    Tensor values =
        empty({height, width, png_get_channels(png_, info_)},
              {.dtype = has_16_bits() ? DType::UInt16 : DType::UInt8, .device = Device()});
    read_rows(values.data_ptr_briefly(), png_get_rowbytes(png_, info_));
    return values;
  }

 private:
  static void on_error(png_structp png, png_const_charp message) {
    static_cast<PngDecoder*>(png_get_error_ptr(png))->error_ = message;
    png_longjmp(png, 1);
  }

  static void on_read(png_structp png, png_bytep result, size_t count) {
    Bytes& unread = static_cast<PngDecoder*>(png_get_io_ptr(png))->unread_;
    if (count > unread.size()) png_error(png, "truncated");
    std::copy_n(unread.begin(), count, result);
    unread = unread.subspan(count);
  }

  /// An error leaves `calls` by a jump, so they must hold nothing that has a destructor.
  void guarded(FunctionRef<void()> calls) {
    if (setjmp(png_jmpbuf(png_)) == 0) return calls();
    refuse(error_ == "truncated" ? "the PNG data is truncated" : "Corrupt PNG data: " + error_);
  }

  void choose_conversions(ImageReadMode mode) {
    using enum ImageReadMode;
    const png_byte type = png_get_color_type(png_, info_);
    png_set_swap(png_);
    if (mode == Unchanged) {
      const bool is_gray = type == PNG_COLOR_TYPE_GRAY;
      if (is_gray && png_get_bit_depth(png_, info_) < 8) png_set_expand_gray_1_2_4_to_8(png_);
      return png_set_packing(png_);
    }
    png_set_expand(png_);
    if (mode == Rgb || mode == RgbAlpha) {
      png_set_gray_to_rgb(png_);
    } else if ((type & PNG_COLOR_MASK_COLOR) != 0) {
      png_set_rgb_to_gray(png_, PNG_ERROR_ACTION_NONE, 0.2989, 0.587);  // as in torchvision
    }
    if (mode == Gray || mode == Rgb) return png_set_strip_alpha(png_);
    png_set_add_alpha(png_, UINT16_MAX, PNG_FILLER_AFTER);
  }

  void start(ImageReadMode mode) {
    guarded([&] {
      choose_conversions(mode);
      passes_ = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    });
  }

  void read_rows(void* result, size_t stride) {
    const int64_t height = size().height;
    auto* bytes = static_cast<uint8_t*>(result);
    guarded([&] {
      for (int pass = 0; pass < passes_; ++pass) {
        for (int64_t y = 0; y < height; ++y) png_read_row(png_, bytes + y * stride, nullptr);
      }
    });
  }

  Bytes file_;
  Bytes unread_;
  png_structp png_ = nullptr;
  png_infop info_ = nullptr;
  int passes_ = 1;
  std::string error_;
};

}  // namespace

std::unique_ptr<Decoder> open_png(Bytes bytes, const std::string& name) {
  auto decoder = std::make_unique<PngDecoder>(bytes, name);
  decoder->read_header();
  const uint32_t frames = read_number(find_chunk(bytes, "acTL"), 0, 4);
  PLAIT_CHECK_AS(UnknownFormatError, frames <= 1,
                 "cannot decode {}: it is an animated PNG of {} frames, which only Python's "
                 "plait.vision.io.read_image reads",
                 name, frames);
  return decoder;
}

}  // namespace plait::vision
