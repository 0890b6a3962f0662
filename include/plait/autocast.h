#pragma once

#include <optional>
#include <vector>

#include "plait/tensor.h"

namespace plait {

/// Mixed precision. While it is enabled, matrix products, convolutions and attention cast their
/// operands to a half type, and losses and a few other ops cast theirs to float32. float64 tensors
/// are left alone.
struct AutocastState {
  /// On the CPU.
  bool enabled = false;
  /// BFloat16 or Float16.
  DType dtype = DType::BFloat16;
  /// Whether the cast of a parameter is reused for as long as the parameter is unchanged.
  bool cache_enabled = true;
  /// The type of accelerator on which it is enabled, and the half type there.
  std::optional<DeviceType> accelerator{};
  DType accelerator_dtype = DType::Float16;
};

/// Each thread has its own. Setting a state that is not enabled drops the cached casts.
AutocastState autocast_state();
void set_autocast_state(AutocastState state);
/// Changes it for one type of device.
void set_autocast(DeviceType type, DType dtype, bool enabled);
void clear_autocast_cache();

/// `const Autocast guard;` is Python's `with autocast("cpu"):`.
class Autocast {
 public:
  explicit Autocast(DType dtype = DType::BFloat16, bool enabled = true)
      : Autocast(DeviceType::Cpu, dtype, enabled) {}
  Autocast(DeviceType type, DType dtype, bool enabled = true) : previous_(autocast_state()) {
    set_autocast(type, dtype, enabled);
  }
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;
  ~Autocast() { set_autocast_state(previous_); }

 private:
  AutocastState previous_;
};

/// Multiplies each gradient by `inverse_scale` in place, and returns whether all their values were
/// finite. This is what `GradScaler.unscale_` does.
bool unscale_gradients(const std::vector<Tensor>& grads, double inverse_scale);

}  // namespace plait
