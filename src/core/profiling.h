#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string_view>

#include "core/tensor_view.h"
#include "plait/profiler.h"

namespace plait::profiler {

/// The number of the profiler's present run, or 0.
extern std::atomic<uint64_t> current_run;

/// A Section for plait's own work, which costs next to nothing while the profiler is off.
class Timed {
 public:
  Timed(std::string_view name, std::string_view category, ViewSpan inputs = {}) {
    if (current_run.load(std::memory_order_relaxed) != 0) [[unlikely]] {
      begin(name, category, inputs);
    }
  }

 private:
  void begin(std::string_view name, std::string_view category, ViewSpan inputs);

  std::optional<Section> section_;
};

}  // namespace plait::profiler
