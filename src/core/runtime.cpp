#include "plait/runtime.h"

#include "core/backend.h"
#include "core/check.h"
#include "core/deferral.h"

namespace plait {

std::string_view version() { return PLAIT_VERSION; }

MemoryStats memory_stats(Device device) {
  run_pending();
  return backend_of(device).memory_stats();
}

void reset_peak_memory_stats(Device device) {
  run_pending();
  backend_of(device).reset_peak_memory_stats();
}

void empty_cache(Device device) {
  run_pending();
  backend_of(device).empty_cache();
}

void set_cache_limit(int64_t bytes, Device device) {
  PLAIT_CHECK_AS(ValueError, bytes >= 0, "set_cache_limit: expected at least 0 bytes, but got {}",
                 bytes);
  backend_of(device).set_cache_limit(bytes);
}

}  // namespace plait
