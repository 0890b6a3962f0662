#pragma once

#include "backends/gpu/launch.h"

// The two ways in which a Loop runs. Both give the same values at each index. `failures` is 0, or
// an int that a division by zero sets.

namespace plait::gpu {

/// Through a kernel that is printed for its Program and its kinds of strides.
void run_printed(Context& context, const plugin::Loop& loop, Address failures, bool only_logs,
                 Bundle* bundle = nullptr);

/// Through one of a few kernels that read the Program from their arguments, so that small arrays
/// need no new compilation. Returns false if the Loop is too large for that.
bool run_interpreted(Context& context, const plugin::Loop& loop, Address failures);

inline int64_t reach_of(const plugin::Loop& loop, const plugin::Argument& array) {
  return Layout{loop.shape, array.strides}.extent();
}

/// Those of all its arrays.
int64_t bytes_of(const plugin::Loop& loop);
/// Whether it is for the interpreter, unless it is going to run many times.
bool is_small(const plugin::Loop& loop);

/// A reduction's results, and the values behind each. Other loops have one value for each.
struct Extents {
  explicit Extents(const plugin::Loop& loop);

  int64_t results;
  int64_t length;
  /// Whether the values behind one result lie closer together than those of its neighbours.
  bool is_contiguous = false;
};

}  // namespace plait::gpu
