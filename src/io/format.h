#pragma once

// Checkpoints as streams of bytes; docs/checkpoints.md describes the format.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>

#include "core/function_ref.h"
#include "plait/serialize.h"

namespace plait::io {

/// The most that the safetensors package accepts.
inline constexpr uint64_t kMaxHeaderBytes = 100'000'000;
/// How deeply containers may nest. It bounds the stack that reading and writing need.
inline constexpr int kMaxNesting = 100;

/// Takes all of the bytes or throws.
using Write = FunctionRef<void(std::span<const std::byte>)>;
/// Fills all of the bytes, or returns false at the end of the stream.
using Read = FunctionRef<bool(std::span<std::byte>)>;

/// Where a loaded tensor came from.
struct Origin {
  std::string device = "cpu";
  /// For a view: the contiguous tensor whose memory it shares.
  Tensor base{};
};
using Origins = std::unordered_map<const TensorImpl*, Origin>;

/// Nothing is written if the checkpoint cannot be represented.
void write_checkpoint(const Checkpoint& checkpoint, Write write);

/// `size` is the length of the stream, and bounds every allocation. `name` is for messages.
Checkpoint read_checkpoint(Read read, uint64_t size, std::string_view name, Origins& origins);

/// Untrusted text for a message: in quotes, escaped, and shortened if it is very long.
std::string quote(std::string_view text);

}  // namespace plait::io
