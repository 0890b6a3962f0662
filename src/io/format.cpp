#include "io/format.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "core/check.h"
#include "core/host.h"
#include "io/header.h"
#include "plait/ops/creation.h"

namespace plait::io {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

/// Moves bytes in pieces, between which Ctrl-C is noticed.
template <typename Byte, typename Move>
void in_pieces(std::span<Byte> bytes, const Move& move) {
  constexpr size_t kPieceBytes = size_t{1} << 22;
  for (size_t done = 0; done < bytes.size(); done += kPieceBytes) {
    host().check_interrupt();
    move(bytes.subspan(done, std::min(kPieceBytes, bytes.size() - done)));
  }
}

std::span<std::byte> bytes_of(const Tensor& dense) {
  return {static_cast<std::byte*>(dense.data_ptr_briefly()),
          static_cast<size_t>(dense.numel() * itemsize(dense.dtype()))};
}

uint64_t checksum_unlocked(std::span<const std::byte> bytes) {
  uint64_t result = 0;
  host().run_unlocked([&] { result = checksum(bytes); });
  return result;
}

/// The values as the file holds them: row-major, on the CPU.
Tensor stored_form(const Tensor& tensor) {
  Tensor dense = tensor.detach().to(Device()).contiguous();
  if (dense.dtype() != DType::Bool || dense.numel() == 0) return dense;
  // Memory borrowed from elsewhere may spell true as any byte but zero.
  return from_blob(dense.data_ptr_briefly(), dense.shape(), DType::UInt8).to(DType::Bool);
}

void read_exactly(Read read, std::span<std::byte> bytes) {
  in_pieces(bytes,
            [&](std::span<std::byte> piece) { PLAIT_CHECK(read(piece), "it is truncated"); });
}

std::string read_header(Read read, uint64_t size) {
  uint64_t length = 0;
  PLAIT_CHECK(size >= sizeof(length), "it is truncated: it has only {} bytes", size);
  read_exactly(read, std::as_writable_bytes(std::span(&length, 1)));
  constexpr uint32_t kZipMagic = 0x04034b50;
  const bool plausible = length <= kMaxHeaderBytes;
  PLAIT_CHECK(plausible || static_cast<uint32_t>(length) != kZipMagic,
              "it is a zip archive, as PyTorch's pickled checkpoints are, and not a safetensors "
              "file; Python's plait.load reads those");
  PLAIT_CHECK(plausible, "it is corrupt or not a safetensors file: it claims a header of {} bytes",
              length);
  PLAIT_CHECK(length <= size - sizeof(length),
              "it is truncated or corrupt: expected a header of {} bytes, but only {} follow",
              length, size - sizeof(length));
  std::string text(length, '\0');
  read_exactly(read, std::as_writable_bytes(std::span(text)));
  return text;
}

void read_values(Read read, const StoredTensor& stored) {
  const std::span<std::byte> bytes = bytes_of(stored.tensor);
  read_exactly(read, bytes);
  PLAIT_CHECK(!stored.checksum || *stored.checksum == checksum_unlocked(bytes),
              "it is corrupt: {} does not match its checksum", quote(stored.name));
  const auto is_bool = [](std::byte byte) { return byte <= std::byte{1}; };
  PLAIT_CHECK(
      stored.tensor.dtype() != DType::Bool || std::all_of(bytes.begin(), bytes.end(), is_bool),
      "it is corrupt: {} holds bools other than 0 and 1", quote(stored.name));
}

}  // namespace

void write_checkpoint(const Checkpoint& checkpoint, Write write) {
  // The checksums come first and a stream cannot go back, so each tensor is visited twice. Only
  // one dense copy exists at a time.
  const EncodedHeader header = encode_header(checkpoint, [](const Tensor& tensor) {
    host().check_interrupt();
    return checksum_unlocked(bytes_of(stored_form(tensor)));
  });
  const uint64_t length = header.text.size();
  write(std::as_bytes(std::span(&length, 1)));
  in_pieces(std::as_bytes(std::span(header.text)), write);
  for (const StoredTensor& stored : header.tensors) {
    const Tensor dense = stored_form(stored.tensor);
    const std::span<const std::byte> bytes = bytes_of(dense);
    in_pieces(bytes, write);
    PLAIT_CHECK(stored.checksum == checksum_unlocked(bytes),
                "save: {} changed while it was being saved; save a copy instead",
                quote(stored.name));
  }
}

Checkpoint read_checkpoint(Read read, uint64_t size, std::string_view name, Origins& origins) {
  try {
    std::string text = read_header(read, size);
    const uint64_t data_bytes = size - sizeof(uint64_t) - text.size();
    DecodedHeader header = decode_header(std::move(text), data_bytes);
    for (const StoredTensor& stored : header.tensors) read_values(read, stored);
    origins = std::move(header.origins);
    return std::move(header.checkpoint);
  } catch (const FileError&) {
    throw;
  } catch (const OutOfMemoryError&) {
    throw;
  } catch (const Error& reason) {
    fail("load: cannot read {}: {}", quote(name), reason.what());
  }
}

std::string quote(std::string_view text) {
  constexpr size_t kLongest = 1024;
  return fmt::format("{:?}{}", text.substr(0, kLongest), text.size() > kLongest ? "..." : "");
}

}  // namespace plait::io
