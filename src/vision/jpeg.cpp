#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <vector>

// These two need <cstdio> first, and the second needs the first.
#include <jpeglib.h>

#include <jerror.h>

#include "core/check.h"
#include "core/function_ref.h"
#include "plait/ops/creation.h"
#include "vision/decoder.h"

namespace plait::vision {
namespace {

/// Each scan of a progressive file is a pass over the whole image, and can take only a few bytes.
constexpr int kMaxScans = 500;

/// Inks are stored inverted, as Adobe's programs do. The rounding is Pillow's.
void cmyk_to_rgb(Pixel* pixels, int64_t count) {
  auto* bytes = reinterpret_cast<uint8_t*>(pixels);
  for (int64_t i = 0; i < count; ++i, bytes += sizeof(Pixel)) {
    const int light = bytes[3];
    for (int c = 0; c < 3; ++c) {
      const int ink = (255 - bytes[c]) * light + 128;
      bytes[c] = static_cast<uint8_t>(light - ((ink + (ink >> 8)) >> 8));
    }
    bytes[3] = 255;
  }
}

class JpegDecoder final : public Decoder {
 public:
  explicit JpegDecoder(const std::string& name) : Decoder(name) {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = this;
    errors_.error_exit = on_error;
    errors_.emit_message = on_message;
    progress_.progress_monitor = on_progress;
  }
  ~JpegDecoder() override { jpeg_destroy_decompress(&info_); }

  void read_header(Bytes bytes) {
    guarded([&] {
      jpeg_create_decompress(&info_);
      info_.progress = &progress_;
      jpeg_mem_src(&info_, bytes.data(), bytes.size());
      jpeg_save_markers(&info_, JPEG_APP0 + 1, UINT16_MAX);
      jpeg_read_header(&info_, TRUE);
    });
  }

  Size size() const override { return {info_.image_height, info_.image_width}; }

  Bytes exif() const override {
    constexpr std::string_view kPrefix("Exif\0\0", 6);
    for (auto* marker = info_.marker_list; marker != nullptr; marker = marker->next) {
      const Bytes data(marker->data, marker->data_length);
      if (as_text(data).starts_with(kPrefix)) return data.subspan(kPrefix.size());
    }
    return {};
  }

  Pixels decode(Box part) override {
    const bool has_inks = info_.num_components == 4;
    info_.out_color_space = has_inks ? JCS_CMYK : JCS_EXT_RGBA;
    start();
    part.columns = crop(part.columns);
    Pixels pixels(part);
    read_rows(part.rows, reinterpret_cast<uint8_t*>(pixels.data), pixels.stride * sizeof(Pixel));
    check_remaining_rows(part.columns.count);
    for (int64_t y = part.rows.first; has_inks && y < part.rows.end(); ++y) {
      cmyk_to_rgb(pixels.row(y), part.columns.count);
    }
    return pixels;
  }

  Tensor decode_values(ImageReadMode /*mode*/) override {
    start();
    const auto [height, width] = size();
    Tensor values = empty({height, width, info_.output_components},
                          {.dtype = DType::UInt8, .device = Device()});
    read_rows({0, height}, values.data_ptr_briefly<uint8_t>(), values.stride(0));
    return values;
  }

 private:
  static JpegDecoder& owner(j_common_ptr info) {
    return *static_cast<JpegDecoder*>(info->client_data);
  }

  [[noreturn]] static void on_error(j_common_ptr info) { std::longjmp(owner(info).escape_, 1); }

  /// libjpeg makes up the pixels that it has lost, and only warns.
  static void on_message(j_common_ptr info, int /*level*/) {
    constexpr std::array kLosses{JWRN_JPEG_EOF, JWRN_HIT_MARKER, JWRN_HUFF_BAD_CODE,
                                 JWRN_ARITH_BAD_CODE, JWRN_MUST_RESYNC};
    if (std::ranges::count(kLosses, info->err->msg_code) > 0) on_error(info);
  }

  static void on_progress(j_common_ptr info) {
    if (owner(info).info_.input_scan_number > kMaxScans) on_error(info);
  }

  /// An error leaves `calls` by a jump, so they must hold nothing that has a destructor.
  void guarded(FunctionRef<void()> calls) {
    if (setjmp(escape_) == 0) return calls();
    if (info_.input_scan_number > kMaxScans) {
      refuse(fmt::format("the JPEG data has more than {} scans", kMaxScans));
    }
    if (errors_.msg_code == JWRN_JPEG_EOF) refuse("the JPEG data is truncated");
    std::array<char, JMSG_LENGTH_MAX> message{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&info_), message.data());
    refuse(message.data());
  }

  void start() {
    guarded([&] { jpeg_start_decompress(&info_); });
  }

  /// Leaves out most other columns, and returns those that will be decoded.
  Span crop(Span columns) {
    // Subsampled colours are interpolated as if the crop's edge were the image's.
    const int64_t margin = info_.max_h_samp_factor > 1 ? DCTSIZE : 0;
    auto first = static_cast<JDIMENSION>(std::max<int64_t>(columns.first - margin, 0));
    auto count = static_cast<JDIMENSION>(std::min(columns.end() + margin, size().width) - first);
    guarded([&] { jpeg_crop_scanline(&info_, &first, &count); });
    return {first, count};
  }

  void read_rows(Span rows, uint8_t* result, int64_t stride) {
    std::vector<JSAMPROW> starts(rows.count);
    for (int64_t y = 0; y < rows.count; ++y) starts[y] = result + y * stride;
    guarded([&] {
      if (rows.first > 0) jpeg_skip_scanlines(&info_, static_cast<JDIMENSION>(rows.first));
      for (int64_t y = 0; y < rows.count;) {
        y += jpeg_read_scanlines(&info_, &starts[y], static_cast<JDIMENSION>(rows.count - y));
      }
    });
  }

  /// Damage garbles the rows from where it lies, but often shows only when the data runs out at the
  /// end. Skipping rows still reads their codes, and costs far less than decoding them. The last
  /// row is decoded, as libjpeg reads nothing when it is asked to skip to the very end.
  void check_remaining_rows(int64_t width) {
    const JDIMENSION remaining = info_.output_height - info_.output_scanline;
    if (remaining == 0 || jpeg_input_complete(&info_) == TRUE) return;
    std::vector<Pixel> discarded(width + kPixelBlock);
    auto* row = reinterpret_cast<JSAMPROW>(discarded.data());
    guarded([&] {
      jpeg_skip_scanlines(&info_, remaining - 1);
      jpeg_read_scanlines(&info_, &row, 1);
    });
  }

  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf escape_{};
};

}  // namespace

std::unique_ptr<Decoder> open_jpeg(Bytes bytes, const std::string& name) {
  auto decoder = std::make_unique<JpegDecoder>(name);
  decoder->read_header(bytes);
  return decoder;
}

}  // namespace plait::vision
