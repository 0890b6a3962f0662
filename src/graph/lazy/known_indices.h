#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "core/memory.h"
#include "core/op.h"

namespace plait::graph {

/// What can be said of an op's indices before it runs. Bad may be a false alarm.
enum class IndexVerdict : uint8_t { Good, Unknown, Bad };

/// What can be seen without running a deferred op or waiting for a device.
IndexVerdict look_at_indices(const Op& op, TensorSpan inputs);

/// Checks of indices that lie on a device. They are queued as the ops are deferred, and read
/// together before anything depends on them. If they pass, the graph has no check to wait for. If
/// not, the op runs with its own check, which raises the error.
class EarlyChecks {
 public:
  /// Places among the results of `finish`.
  using Range = std::pair<size_t, size_t>;

  /// Empty if the op could fail in some other way, or its indices are yet to be computed.
  Range start(const Op& op, TensorSpan inputs);
  /// Waits for those since the last call. Each is 0 if it has passed.
  std::vector<int64_t> finish();

 private:
  static constexpr size_t kMost = 256;

  std::shared_ptr<Memory> results_;
  size_t count_ = 0;
};

}  // namespace plait::graph
