#pragma once

#include <cstdint>

#include "plait/grad_mode.h"

namespace plait::autograd {

/// The time in which a `func::grad` or `func::vjp` runs its function. All scopes share the one
/// graph of autograd. Each node knows the outermost scope that wants it, and counts only where that
/// is watching; so a result requires a gradient only if something outside has asked for one.
class GradientScope {
 public:
  GradientScope();
  GradientScope(const GradientScope&) = delete;
  GradientScope& operator=(const GradientScope&) = delete;
  ~GradientScope();

  uint64_t number() const { return number_; }

 private:
  friend bool is_watching(uint64_t scope);
  friend class OutsideScopes;

  uint64_t number_;
  const GradientScope* outer_;
  /// Gradients were off when it began, so nothing outside wants any.
  bool is_opaque_ = !is_grad_enabled();
  InferenceMode gradients_on_{false};
};

/// This thread's; usually null.
const GradientScope* innermost_scope();

/// Whether the ops that this thread applies now record for a scope, or with 0 for the program.
bool is_watching(uint64_t scope);

/// Until it ends, the scopes within `outer` do not watch.
class OutsideScopes {
 public:
  explicit OutsideScopes(const GradientScope* outer);
  OutsideScopes(const OutsideScopes&) = delete;
  OutsideScopes& operator=(const OutsideScopes&) = delete;
  ~OutsideScopes();

 private:
  const GradientScope* inner_;
  bool was_enabled_ = is_grad_enabled();
};

}  // namespace plait::autograd
