#pragma once

#include <utility>

namespace plait {

/// Until the end of the scope, this thread's ops get only indices that have been checked, as a
/// gradient does. A device then need not be waited for. Its kernels stay within their arrays
/// anyway.
class SoundIndices {
 public:
  explicit SoundIndices(bool holds = true) : outer_(std::exchange(promise(), holds)) {}
  SoundIndices(const SoundIndices&) = delete;
  SoundIndices& operator=(const SoundIndices&) = delete;
  ~SoundIndices() { promise() = outer_; }

  static bool are_promised() { return promise(); }

 private:
  static bool& promise() {
    thread_local bool holds = false;
    return holds;
  }

  bool outer_;
};

}  // namespace plait
