#pragma once

#include "backends/cuda/libraries.h"

namespace plait::cuda {

/// Makes a context current until the end of the scope. Other libraries in the process keep theirs.
class InContext {
 public:
  /// If the push fails, so does the call that needs it.
  explicit InContext(Handle context) : is_pushed_(driver().cuCtxPushCurrent_v2(context) == 0) {}
  InContext(const InContext&) = delete;
  InContext& operator=(const InContext&) = delete;
  ~InContext() {
    Handle popped = nullptr;
    if (is_pushed_) driver().cuCtxPopCurrent_v2(&popped);
  }

 private:
  bool is_pushed_;
};

}  // namespace plait::cuda
