#include "plait/data/idx.h"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>

#include "core/check.h"
#include "core/host.h"
#include "plait/ops/creation.h"

// An IDX file holds two zero bytes, a byte for the element type and one for the rank, then the
// sizes as 32-bit integers, then the elements in row-major order. All numbers are big-endian.

namespace plait::data {
namespace {

/// Deflate cannot expand its input by more than this factor.
constexpr int64_t kMaxExpansion = 1032;
/// The limit that archives have too.
constexpr int64_t kAllowedExpansion = 100;
constexpr int64_t kAlwaysAllowedBytes = int64_t{64} << 20;
constexpr size_t kChunkBytes = size_t{1} << 24;

std::optional<DType> element_type(uint8_t code) {
  switch (code) {
    case 0x08:
      return DType::UInt8;
    case 0x09:
      return DType::Int8;
    case 0x0B:
      return DType::Int16;
    case 0x0C:
      return DType::Int32;
    case 0x0D:
      return DType::Float32;
    case 0x0E:
      return DType::Float64;
    default:
      return std::nullopt;
  }
}

/// The bytes of a file, decompressed if it is gzipped.
class Reader {
 public:
  explicit Reader(const std::string& path) : path_(path) {
    // Asked first, as it also refuses folders and pipes, on which opening or reading can block.
    std::error_code error;
    file_bytes_ = static_cast<int64_t>(std::filesystem::file_size(path, error));
    if (error) throw FileError(error, path);
    file_.reset(gzopen(path.c_str(), "rbe"));
    if (!file_) throw FileError({errno, std::generic_category()}, path);
  }

  /// A bound on what the file can yield.
  int64_t capacity() const {
    return gzdirect(file_.get()) != 0 ? file_bytes_ : file_bytes_ * kMaxExpansion;
  }

  int64_t allowance() const {
    return std::max(file_bytes_ * kAllowedExpansion, kAlwaysAllowedBytes);
  }

  void read(std::span<uint8_t> bytes) {
    while (!bytes.empty()) {
      host().check_interrupt();
      const size_t count = read_some(bytes.first(std::min(bytes.size(), kChunkBytes)));
      if (count == 0) refuse("it is truncated");
      bytes = bytes.subspan(count);
    }
  }

  /// Reading on to the end also makes zlib verify its checksum.
  void expect_end() {
    std::array<uint8_t, 1> extra{};
    if (read_some(extra) != 0) refuse("it holds more data than its header announces");
  }

  [[noreturn]] void refuse(std::string_view reason) const {
    fail("read_idx: cannot read '{}': {}", path_, reason);
  }

 private:
  struct Close {
    void operator()(gzFile file) const { gzclose(file); }
  };

  size_t read_some(std::span<uint8_t> bytes) {
    const int count = gzread(file_.get(), bytes.data(), static_cast<unsigned>(bytes.size()));
    int status = Z_OK;
    gzerror(file_.get(), &status);
    if (status == Z_ERRNO) throw FileError({errno, std::generic_category()}, path_);
    if (status == Z_BUF_ERROR) refuse("it is truncated");
    if (status != Z_OK) refuse("its compressed data is corrupt");
    return static_cast<size_t>(count);
  }

  std::string path_;
  int64_t file_bytes_ = 0;
  std::unique_ptr<gzFile_s, Close> file_;
};

Dims read_shape(Reader& reader, uint8_t rank) {
  if (rank > kMaxDims) reader.refuse(fmt::format("its header announces {} dimensions", rank));
  Dims shape;
  for (int i = 0; i < rank; ++i) {
    std::array<uint8_t, 4> digits{};
    reader.read(digits);
    int64_t size = 0;
    for (const uint8_t digit : digits) size = size * 256 + digit;
    shape.push_back(size);
  }
  return shape;
}

}  // namespace

Tensor read_idx(const std::string& path) {
  Reader reader(path);
  std::array<uint8_t, 4> magic{};
  reader.read(magic);
  const std::optional<DType> dtype = element_type(magic[2]);
  if (magic[0] != 0 || magic[1] != 0 || !dtype) reader.refuse("it is not an IDX file");
  const Dims shape = read_shape(reader, magic[3]);

  // In floating point, which cannot overflow into a small number. Sizes of zero count as one, so
  // that the other sizes of an empty array are bounded too.
  const auto width = static_cast<size_t>(itemsize(*dtype));
  auto announced = static_cast<double>(width);
  for (const int64_t size : shape) announced *= static_cast<double>(std::max<int64_t>(size, 1));
  const bool is_empty = std::ranges::find(shape, 0) != shape.end();
  if (announced > (is_empty ? 0x1p62 : static_cast<double>(reader.capacity()))) {
    reader.refuse(fmt::format("it is truncated or corrupt, being too short for shape {}", shape));
  }
  if (!is_empty && announced > static_cast<double>(reader.allowance())) {
    reader.refuse(fmt::format("it would expand more than {} times, to shape {}; unpack it first",
                              kAllowedExpansion, shape));
  }

  Tensor result;
  try {
    result = empty(shape, {.dtype = *dtype});
  } catch (const OutOfMemoryError& error) {
    fail<OutOfMemoryError>("read_idx: cannot read '{}': {}", path, error.what());
  }
  const std::span bytes(static_cast<uint8_t*>(result.data_ptr_briefly()),
                        static_cast<size_t>(result.numel()) * width);
  reader.read(bytes);
  reader.expect_end();
  if (std::endian::native == std::endian::little && width > 1) {
    for (size_t at = 0; at < bytes.size(); at += width)
      std::ranges::reverse(bytes.subspan(at, width));
  }
  return result;
}

}  // namespace plait::data
