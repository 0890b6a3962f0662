#include "core/kernel_type.h"

#include <algorithm>
#include <mutex>
#include <string>

#include "core/check.h"

namespace plait {

KernelId kernel_id(std::string_view name) {
  static std::mutex mutex;
  static auto& names = *new std::vector<std::string>;
  const std::lock_guard lock(mutex);
  const size_t place = std::ranges::find(names, name) - names.begin();
  PLAIT_CHECK(place < kMostKernels, "{}: expected at most {} structured ops", name, kMostKernels);
  if (place == names.size()) names.emplace_back(name);
  return static_cast<KernelId>(place);
}

}  // namespace plait
