#pragma once

#include <memory>
#include <vector>

#include "core/function_ref.h"
#include "core/interceptor.h"
#include "plait/function.h"

namespace plait::autograd {

/// What a call of a custom function gave. Where `context` names a result, it is that very tensor.
struct Outcome {
  std::vector<Tensor> results;
  ForwardContext context{};
};

/// An interceptor that also stands between custom functions and autograd, as `vmap` and forward
/// mode do. It is on this thread's stack for as long as it lives.
class Transform : public Interceptor {
 public:
  /// It runs with this transform on top of the stack.
  virtual Outcome call_function(const std::shared_ptr<Function>& function,
                                const std::vector<Tensor>& inputs) = 0;

 protected:
  Transform();
  ~Transform();

 private:
  Pushed pushed_{*this};
};

/// Whether a transform or a GradientScope has begun on this thread, and not ended.
bool is_within_transform();

/// `call`, starting at the top of this thread's stack.
Outcome run_function(const std::shared_ptr<Function>& function, const std::vector<Tensor>& inputs);

/// Has `compute` stand in for the function's `forward`, and gives the results their history.
Outcome record_function(const std::shared_ptr<Function>& function,
                        const std::vector<Tensor>& inputs, FunctionRef<Outcome()> compute);

}  // namespace plait::autograd
