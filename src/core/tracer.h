#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include "core/deferral.h"
#include "core/function_ref.h"
#include "core/op.h"

namespace plait {

class Generator;
class Node;

/// Watches one thread's tensor work, so that it can be repeated without the code that asked for
/// it. Whatever a repetition would get wrong must be told to the tracer. src/graph has the one
/// implementation.
class Tracer {
 public:
  /// Whether the op's new results are computed, as constants are.
  virtual bool computes(const Op& op, TensorSpan inputs, const ResultSpecs& results) = 0;
  /// An op that is no view. `launch` runs its kernel.
  virtual void record(const Op& op, TensorSpan inputs, TensorSpan outputs, bool in_place,
                      FunctionRef<void()> launch) = 0;

  /// Comes before a change to the tensor's layout or to its place in autograd.
  virtual void touch(const Tensor& tensor) = 0;
  /// `result` is about to share the storage of `source`.
  virtual void alias(const Tensor& source, const Tensor& result) = 0;
  /// A new tensor over memory that the program owns.
  virtual void borrow(const Tensor& tensor) = 0;
  /// The program is about to get the tensor's values, or with `may_write` their address.
  virtual void read_values(const Tensor& tensor, bool may_write) = 0;
  /// The program is about to use a position within a storage.
  virtual void depend_on_offsets() = 0;
  virtual void stop_fuse(const Tensor& tensor) = 0;

  virtual void read_grad(const Tensor& tensor) = 0;
  virtual void write_grad(const Tensor& tensor) = 0;
  /// A backward pass is about to run this node.
  virtual void run_backward(const Node& node, bool retains_graph) = 0;

  /// Stands in for `generator.next_stream()`.
  virtual RandomStream draw(const Generator& generator) = 0;
  /// A float64 vector that `read` fills anew for each repetition. If it returns false, the trace no
  /// longer applies.
  virtual Tensor live_numbers(int64_t count, std::function<bool(std::span<double>)> read) = 0;

  /// Throws, since something cannot be repeated. `reason` completes "the function ...".
  virtual void interrupt(std::string_view reason) = 0;

 protected:
  ~Tracer() = default;
};

/// This thread's; usually null.
Tracer* active_tracer();
/// Returns the one before.
Tracer* set_active_tracer(Tracer* tracer);

/// Whether this thread's ops are traced or deferred. An op then reads no value to choose a
/// shortcut.
inline bool is_recording() { return active_tracer() != nullptr || lazy_mode().defers; }

inline void touch_in_trace(const Tensor& tensor) {
  if (Tracer* tracer = active_tracer()) tracer->touch(tensor);
}

inline void interrupt_trace(std::string_view reason) {
  if (Tracer* tracer = active_tracer()) tracer->interrupt(reason);
}

/// Hides this thread's work from its tracer until the end of the scope.
class TracePause {
 public:
  TracePause() : paused_(set_active_tracer(nullptr)) {}
  TracePause(const TracePause&) = delete;
  TracePause& operator=(const TracePause&) = delete;
  ~TracePause() { set_active_tracer(paused_); }

 private:
  Tracer* paused_;
};

}  // namespace plait
