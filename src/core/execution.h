#pragma once

#include "core/interceptor.h"
#include "core/memory.h"

namespace plait {

/// The bottom of the stack of interceptors: makes the views, or the results and runs the kernel.
TensorList execute(OpCall& call);

/// The steps of `execute` for an op that is no view, for an interceptor that comes between them.
class Execution {
 public:
  /// Allocates the results, unless the call has destinations.
  Execution(OpCall& call, Backing backing);

  TensorSpan outputs() const { return outputs_; }
  void run_kernel() const;
  /// Counts the writes, and gives up the outputs.
  TensorList finish();

 private:
  const OpCall& call_;
  TensorList outputs_;
};

/// Notes that each of these has been written in place.
void count_writes(TensorSpan destinations);

}  // namespace plait
