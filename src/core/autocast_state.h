#pragma once

#include <utility>

#include "plait/autocast.h"

namespace plait {

/// This thread's state itself.
AutocastState& current_autocast();

/// Turns autocast off until the end of the scope, and keeps its cache.
class AutocastPause {
 public:
  AutocastPause()
      : state_(current_autocast()),
        was_enabled_(std::exchange(state_.enabled, false)),
        accelerator_(std::exchange(state_.accelerator, std::nullopt)) {}
  AutocastPause(const AutocastPause&) = delete;
  AutocastPause& operator=(const AutocastPause&) = delete;
  ~AutocastPause() {
    state_.enabled = was_enabled_;
    state_.accelerator = accelerator_;
  }

  bool was_enabled() const { return was_enabled_ || accelerator_; }
  bool was_enabled_on(Device device) const {
    return device.is_cpu() ? was_enabled_ : accelerator_ == device.type();
  }

 private:
  AutocastState& state_;
  bool was_enabled_;
  std::optional<DeviceType> accelerator_;
};

}  // namespace plait
