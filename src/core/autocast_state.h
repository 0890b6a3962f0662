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
      : state_(current_autocast()), was_enabled_(std::exchange(state_.enabled, false)) {}
  AutocastPause(const AutocastPause&) = delete;
  AutocastPause& operator=(const AutocastPause&) = delete;
  ~AutocastPause() { state_.enabled = was_enabled_; }

  bool was_enabled() const { return was_enabled_; }

 private:
  AutocastState& state_;
  bool was_enabled_;
};

}  // namespace plait
