#pragma once

// The containers and plain values of a checkpoint as JSON, in which tensors stand as names.

#include <vector>

#include "io/header.h"
#include "io/json.h"

namespace plait::io {

/// The one key of a header that no tensor may be named.
inline constexpr const char* kMetadataKey = "__metadata__";

/// Sets `tensors` to those that the result names.
Json encode_structure(const Checkpoint& checkpoint, std::vector<StoredTensor>& tensors);

Checkpoint decode_structure(const Json& json, const std::vector<StoredTensor>& tensors,
                            Origins& origins);

}  // namespace plait::io
