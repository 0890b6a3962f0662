#pragma once

// The containers and plain values of a checkpoint as JSON, in which tensors stand as names.

#include <vector>

#include "io/header.h"
#include "io/json.h"

namespace plait::io {

/// The one key of a header that no tensor may be named.
inline constexpr const char* kMetadataKey = "__metadata__";

inline constexpr int kLatestVersion = 2;

struct EncodedStructure {
  Json json;
  /// Those that `json` names, and the copies for other programs.
  std::vector<StoredTensor> tensors;
  /// The lowest that can express it, so that earlier releases read what they can.
  int version;
};

EncodedStructure encode_structure(const Checkpoint& checkpoint);

Checkpoint decode_structure(const Json& json, const std::vector<StoredTensor>& tensors,
                            Origins& origins);

}  // namespace plait::io
