#pragma once

#include <cstdint>

#include "core/function_ref.h"

namespace plait::cpu {

/// About as many simple operations as repay waking another thread.
inline constexpr int64_t kGrainElements = 32768;

/// Splits [0, count) into one range per thread, each at least `grain` long, and calls
/// `body(begin, end)` for each. An exception is rethrown in the caller. Nested calls run in line.
void parallel_for(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t)> body);

/// The `grain` for items that each take `work` simple operations.
constexpr int64_t grain_for(int64_t work) { return kGrainElements / (work < 1 ? 1 : work) + 1; }

/// The threads that a kernel may use here: `get_num_threads()`, or 1 inside `parallel_for`.
int available_threads();

/// oneDNN sizes its work by OpenMP's setting for the calling thread. This applies a count until the
/// end of the scope, and leaves the setting as it was for other libraries in the process.
class OpenMpThreads {
 public:
  explicit OpenMpThreads(int count);
  OpenMpThreads(const OpenMpThreads&) = delete;
  OpenMpThreads& operator=(const OpenMpThreads&) = delete;
  ~OpenMpThreads();

 private:
  int previous_;
};

}  // namespace plait::cpu
