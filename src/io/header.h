#pragma once

// The JSON header of a safetensors file, and the structure that plait keeps in its metadata.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/function_ref.h"
#include "io/format.h"
#include "plait/serialize.h"

namespace plait::io {

struct StoredTensor {
  std::string name;
  Tensor tensor;
  /// Files from other writers have none.
  std::optional<uint64_t> checksum{};
};

uint64_t checksum(std::span<const std::byte> bytes);

struct EncodedHeader {
  std::string text;
  /// In the order in which their values follow the header.
  std::vector<StoredTensor> tensors;
};

EncodedHeader encode_header(const Checkpoint& checkpoint,
                            FunctionRef<uint64_t(const Tensor&)> checksum_of);

struct DecodedHeader {
  Checkpoint checkpoint;
  /// The tensors of `checkpoint`, whose values are not yet set, in the order of the file.
  std::vector<StoredTensor> tensors;
  Origins origins{};
};

/// Throws an Error that gives the reason unless the header is sound and accounts for exactly
/// `data_bytes` after it.
DecodedHeader decode_header(std::string text, uint64_t data_bytes);

}  // namespace plait::io
