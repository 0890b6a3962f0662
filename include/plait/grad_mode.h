#pragma once

namespace plait {

/// Whether ops on this thread record their gradients.
bool is_grad_enabled();
void set_grad_enabled(bool enabled);

/// Sets the gradient mode of this thread until the end of the scope.
class GradMode {
 public:
  explicit GradMode(bool enabled) : previous_(is_grad_enabled()) { set_grad_enabled(enabled); }
  GradMode(const GradMode&) = delete;
  GradMode& operator=(const GradMode&) = delete;
  ~GradMode() { set_grad_enabled(previous_); }

 private:
  bool previous_;
};

/// `const NoGrad guard;` is Python's `with no_grad():`.
class NoGrad : public GradMode {
 public:
  NoGrad() : GradMode(false) {}
};

}  // namespace plait
