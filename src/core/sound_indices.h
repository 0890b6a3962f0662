#pragma once

#include <utility>

#include "core/op.h"

// Checking indices on a device means waiting for it. These are the ways in which that is spared.

namespace plait {

/// `sent` is a new copy on a device of the host's `source`. If those are not too many integers,
/// this notes their range, which holds until the next write.
void note_range(const Tensor& sent, const Tensor& source);
/// Gives a new copy of some of the elements of `source` the same note, if there is one.
void pass_range_on(const Tensor& copy, const Tensor& source);
/// Whether a note or a promise shows that indices on a device are in bounds.
bool is_known_sound(const Tensor& indices, const IndexBounds& bounds);
/// The same for all that the op would check.
bool has_sound_indices(const Op& op, TensorSpan inputs);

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
