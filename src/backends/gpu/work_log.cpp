#include "backends/gpu/work_log.h"

#include <cstdlib>
#include <fstream>
#include <mutex>

#include "core/check.h"

namespace plait::gpu {
namespace {

const char* log_path() {
  static const char* const kPath = std::getenv("PLAIT_WORK_LOG");
  return kPath;
}

}  // namespace

bool logs_work() { return log_path() != nullptr; }

void log_work(std::string_view kind, int64_t bytes, std::string_view detail) {
  if (!logs_work()) return;
  static std::mutex mutex;
  // Never destroyed, since other threads may still run ops while the process exits.
  static auto& file = *new std::ofstream(log_path(), std::ios::app);
  const std::lock_guard lock(mutex);
  PLAIT_CHECK(file << fmt::format("{} {} {}\n", kind, bytes, detail) << std::flush,
              "PLAIT_WORK_LOG: cannot write '{}'", log_path());
}

}  // namespace plait::gpu
