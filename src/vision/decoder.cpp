#include "vision/decoder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "core/check.h"
#include "core/storage.h"
#include "vision/plan.h"

namespace plait::vision {
namespace {

constexpr std::string_view kJpegSignature = "\xFF\xD8\xFF";
constexpr std::string_view kPngSignature = "\x89PNG\r\n\x1A\n";

auto opener_for(Bytes start, const std::string& name) {
  if (as_text(start).starts_with(kJpegSignature)) return open_jpeg;
  if (as_text(start).starts_with(kPngSignature)) return open_png;
  PLAIT_CHECK_AS(ImageError, !start.empty(), "cannot decode {}: it is empty", name);
  fail<UnknownFormatError>("cannot decode {}: it is neither JPEG nor PNG", name);
}

/// It never calls into a host, so that threads of plait's own can use it.
class InputFile {
 public:
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  explicit InputFile(const std::string& path)
      : path_(path), descriptor_(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)) {
    if (descriptor_ < 0) refuse(errno);
  }
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile() { close(descriptor_); }

  size_t size() const {
    struct stat status {};
    if (fstat(descriptor_, &status) != 0) refuse(errno);
    if (S_ISDIR(status.st_mode)) refuse(EISDIR);
    PLAIT_CHECK_AS(ImageError, S_ISREG(status.st_mode),
                   "cannot decode '{}': it is not a regular file", path_);
    return status.st_size;
  }

  /// As much of the file's start as there is and as fits.
  Bytes read_into(uint8_t* buffer, size_t capacity) const {
    size_t filled = 0;
    while (filled < capacity) {
      const ssize_t count = TEMP_FAILURE_RETRY(
          pread(descriptor_, buffer + filled, capacity - filled, static_cast<off_t>(filled)));
      if (count < 0) refuse(errno);
      if (count == 0) break;
      filled += count;
    }
    return {buffer, filled};
  }

 private:
  [[noreturn]] void refuse(int code) const {
    throw FileError(std::error_code(code, std::generic_category()), path_);
  }

  const std::string& path_;
  int descriptor_;
};

/// A block that is damaged counts as upright.
Turn turn_in(Bytes exif) {
  constexpr uint32_t kOrientationTag = 0x112;
  constexpr uint32_t kLongType = 4;
  constexpr size_t kEntryBytes = 12;
  const auto number = [&](size_t offset, size_t count) {
    return read_number(exif, offset, count, as_text(exif).starts_with("MM"));
  };
  const size_t directory = number(4, 4);
  for (size_t i = 0; i < number(directory, 2); ++i) {
    const size_t entry = directory + 2 + i * kEntryBytes;
    if (number(entry, 2) != kOrientationTag) continue;
    const uint32_t value = number(entry + 8, number(entry + 2, 2) == kLongType ? 4 : 2);
    if (value < 1 || value > 8) break;
    // 1 to 4 are no flip, left-right, both flips and top-bottom; 5 to 8 transpose first.
    const uint32_t flips = (value - 1) % 4;
    return {value > 4, flips >= 2, flips == 1 || flips == 2};
  }
  return {};
}

}  // namespace

uint32_t read_number(Bytes bytes, size_t offset, size_t count, bool big_endian) {
  if (offset + count > bytes.size()) return 0;
  uint32_t number = 0;
  for (size_t i = 0; i < count; ++i) {
    number = number << 8 | bytes[offset + (big_endian ? i : count - 1 - i)];
  }
  return number;
}

void Decoder::refuse(std::string_view reason) const {
  fail<ImageError>("cannot decode {}: {}", name_, reason);
}

EncodedImage::EncodedImage(Bytes bytes, const DecodeOptions& options) {
  open(bytes, "the image", options);
}

EncodedImage::EncodedImage(const std::string& path, const DecodeOptions& options) {
  PLAIT_CHECK_AS(ValueError, path.find('\0') == std::string::npos,
                 "expected the path of an image, but got one with a null byte");
  const std::string name = "'" + path + "'";
  const InputFile file(path);
  const size_t size = file.size();
  // A file of another kind may be huge, and is refused unread.
  std::array<uint8_t, kPngSignature.size()> start{};
  opener_for(file.read_into(start.data(), start.size()), name);
  file_ = std::make_shared<Storage>(size, Device());
  open(file.read_into(static_cast<uint8_t*>(file_->plain_buffer()), size), name, options);
}

void EncodedImage::open(Bytes bytes, const std::string& name, const DecodeOptions& options) {
  decoder_ = opener_for(bytes, name)(bytes, name);
  check_pixel_count(decoder_->size(), options.max_pixels, name);
  if (options.apply_exif_orientation) turn_ = turn_in(decoder_->exif());
}

Pixels EncodedImage::decode_upright() const {
  return Plan(decoder_->size(), turn_).run([&](Box part) { return decoder_->decode(part); });
}

void check_pixel_count(Size size, int64_t max_pixels, std::string_view name) {
  PLAIT_CHECK_AS(ValueError, static_cast<__int128_t>(size.height) * size.width <= max_pixels,
                 "cannot decode {}: expected at most {} pixels (max_pixels), but got {} x {}", name,
                 max_pixels, size.height, size.width);
}

}  // namespace plait::vision
