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

bool is_inference_mode_enabled();
void set_inference_mode(bool enabled);

/// Turns gradients off until the end of the scope, whatever a `GradMode` within it asks for.
class InferenceMode {
 public:
  explicit InferenceMode(bool enabled = true)
      : gradients_(!enabled), previous_(is_inference_mode_enabled()) {
    set_inference_mode(enabled);
  }
  InferenceMode(const InferenceMode&) = delete;
  InferenceMode& operator=(const InferenceMode&) = delete;
  ~InferenceMode() { set_inference_mode(previous_); }

 private:
  GradMode gradients_;
  bool previous_;
};

}  // namespace plait
