#pragma once

#include <cstdint>

#include "core/op.h"

namespace plait {

/// An op on its way from `apply` to a kernel. Its shape rule has accepted the inputs.
struct OpCall {
  const Op& op;
  TensorSpan inputs;
  /// Empty unless the op writes in place.
  TensorSpan destinations;
  /// Whoever makes the results may move from these.
  ResultSpecs& results;
  /// That of the results; null for a view.
  Backend* backend;

  bool is_in_place() const { return !destinations.empty(); }
  bool is_view() const { return backend == nullptr; }
};

/// Stands between `apply` and the kernels. A call goes down this thread's stack to the first
/// interceptor that claims it, which may pass it on, or apply other ops in its place.
class Interceptor {
 public:
  Interceptor() = default;
  Interceptor(const Interceptor&) = delete;
  Interceptor& operator=(const Interceptor&) = delete;

  /// It is asked about every op, so it must be quick.
  virtual bool claims(const OpCall& call) const = 0;
  /// The results, which are the destinations if there are any.
  virtual TensorList intercept(OpCall& call) = 0;

  // For the steps that are no ops. Only those that were pushed are asked.

  virtual void note_detach(const Tensor& /*source*/) {}
  /// The tensor that holds all the values of one that is this interceptor's own; else that itself.
  virtual Tensor all_values(const Tensor& tensor) const { return tensor; }

  /// The next one that this thread has pushed; null for the last.
  Interceptor* pushed_below() const { return pushed_below_; }

 protected:
  ~Interceptor() = default;

  /// Has the interceptors beneath this one, and at last the kernel, do the call.
  TensorList pass_down(OpCall& call) const;

 private:
  friend class Pushed;
  friend class Standing;
  friend TensorList dispatch_from(Interceptor* first, OpCall& call);

  Interceptor* below_ = nullptr;
  Interceptor* pushed_below_ = nullptr;
};

/// The order of the standing interceptors, from the top.
enum class Tier : uint8_t {
  /// Refuses the op, or replaces it by others.
  Admission,
  /// Notes where the results came from.
  History,
  /// Runs the op wherever its values are.
  Placement,
  /// Replaces an op on complex or float8 tensors by ops on dtypes that kernels know.
  Lowering,
  /// Stands in for a kernel that is missing.
  Fallback,
  /// Decides whether and when the kernel runs.
  Execution,
};

/// Puts an interceptor into every thread's stack for good, beneath all that are pushed. It must be
/// made while the library loads.
class Standing {
 public:
  Standing(Tier tier, Interceptor& interceptor);
};

/// Puts an interceptor on top of this thread's stack until the end of the scope.
class Pushed {
 public:
  explicit Pushed(Interceptor& interceptor);
  Pushed(const Pushed&) = delete;
  Pushed& operator=(const Pushed&) = delete;
  ~Pushed();

 private:
  Interceptor* previous_;
};

/// Until the end of the scope, this thread's ops start beneath an interceptor that it has pushed.
class Beneath {
 public:
  explicit Beneath(const Interceptor& interceptor);
  Beneath(const Beneath&) = delete;
  Beneath& operator=(const Beneath&) = delete;
  ~Beneath();

 private:
  Interceptor* previous_;
};

/// The pushed interceptor at which this thread's ops start; usually null.
Interceptor* top_pushed();

/// Calls `look` with all the values that a tensor stands for, beneath the pushed interceptors.
void look_beneath(const Tensor& tensor, FunctionRef<void(const Tensor&)> look);

/// Sends a call down this thread's stack.
TensorList send_down(OpCall& call);

}  // namespace plait
