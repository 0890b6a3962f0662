#include "core/backend.h"

#include <algorithm>
#include <array>
#include <mutex>
#include <string>
#include <vector>

#include "core/check.h"

namespace plait {
namespace {

// Constant-initialized, so back ends can register from any static initializer.
std::array<Backend*, 256> backends{};

}  // namespace

KernelId kernel_id(std::string_view name) {
  static std::mutex mutex;
  static std::vector<std::string> names;
  const std::lock_guard lock(mutex);
  auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) found = names.emplace(found, name);
  return static_cast<KernelId>(found - names.begin());
}

void register_backend(DeviceType type, std::unique_ptr<Backend> backend) {
  backends[static_cast<size_t>(type)] = backend.release();
}

Backend& backend_of(Device device) {
  Backend* backend = backends[static_cast<size_t>(device.type())];
  PLAIT_CHECK(backend != nullptr, "device: no back end has the type number {}",
              static_cast<int>(device.type()));
  return *backend;
}

DeviceType device_type_named(std::string_view name) {
  for (size_t type = 0; type < backends.size(); ++type) {
    if (backends[type] != nullptr && backends[type]->name() == name) {
      return static_cast<DeviceType>(type);
    }
  }
  std::string known;
  for (const Backend* backend : backends) {
    if (backend != nullptr)
      known += fmt::format("{}'{}'", known.empty() ? "" : ", ", backend->name());
  }
  fail("device: expected one of {}, but got '{}'", known, name);
}

}  // namespace plait
