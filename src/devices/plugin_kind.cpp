#include "devices/plugin_kind.h"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "core/shipped_plugin.h"
#include "plait/accelerator.h"

namespace plait {
namespace devices {
namespace {

thread_local std::array<int, kMostDeviceTypes> current_indices{};

/// The library is never unloaded, since tensors may outlive anything.
std::unique_ptr<plugin::Driver> load_driver(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  PLAIT_CHECK(library != nullptr, "cannot load the plug-in '{}': {}", path, dlerror());
  const auto version = reinterpret_cast<int (*)()>(dlsym(library, "plait_plugin_version"));
  const auto make = reinterpret_cast<plugin::Driver* (*)()>(dlsym(library, "plait_plugin_driver"));
  PLAIT_CHECK(version != nullptr && make != nullptr,
              "expected '{}' to be a device's plug-in, but it lacks PLAIT_PLUGIN", path);
  PLAIT_CHECK(version() == plugin::kVersion,
              "expected a plug-in of interface version {}, but '{}' has version {}; compile it "
              "against this release's headers",
              plugin::kVersion, path, version());
  return std::unique_ptr<plugin::Driver>(make());
}

bool is_device_name(std::string_view name) {
  return !name.empty() && name[0] >= 'a' && name[0] <= 'z' &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string_view::npos;
}

/// By its own name, whatever that stands for.
PluginKind* find_named(std::string_view name) {
  const std::vector<PluginKind*> kinds = plugin_kinds();
  const auto found = std::ranges::find(kinds, name, &PluginKind::name);
  return found == kinds.end() ? nullptr : *found;
}

void add_kind(DeviceType type, const std::string& name, const std::string& path) {
  register_kind(type, std::make_unique<PluginKind>(type, name, path));
}

[[maybe_unused]] const bool kRegistered = [] {
  add_kind(DeviceType::Cuda, "cuda", shipped_plugin("cuda"));
  add_kind(DeviceType::OpenCL, "opencl", shipped_plugin("opencl"));
  // Programs name these before they ask whether there is one.
  add_kind(DeviceType::Mps, "mps", "");
  add_kind(DeviceType::Xpu, "xpu", "");
  return true;
}();

}  // namespace

void PluginKind::start() {
  if (started_) return;
  started_.emplace();
  try {
    PLAIT_CHECK(!path_.empty(), "plait has no plug-in for it");
    if (!driver_) driver_ = load_driver(path_);
    count_ = std::clamp(driver_->count(), 0, kMostDevices);
    why_none_ = "its driver finds no device";
  } catch (const std::exception& error) {
    why_none_ = error.what();
  }
}

PluginBackend& PluginKind::backend(std::optional<int> index) {
  const int number = index.value_or(current_index());
  if (PluginBackend* known = number < kMostDevices ? backends_[number].load() : nullptr) {
    return *known;
  }
  const std::lock_guard lock(mutex_);
  start();
  PLAIT_CHECK_AS(UnavailableError, count_ > 0, "device: cannot put a tensor on '{}': {}", name_,
                 why_none_);
  PLAIT_CHECK(number < count_, "device: expected an index below {} for '{}', but got {}", count_,
              name_, number);
  if (started_) started_->check(name_);
  if (backends_[number] == nullptr) {
    backends_[number] = new PluginBackend(Device(type_, number), driver_->open(number));
  }
  return *backends_[number];
}

void PluginKind::adopt(const std::string& path, std::unique_ptr<plugin::Driver> driver) {
  const std::lock_guard lock(mutex_);
  if (!path_.empty()) {
    PLAIT_CHECK(std::filesystem::weakly_canonical(path_) == path,
                "load_device: '{}' is a plug-in for '{}', which already has '{}'", path, name_,
                path_);
    return;
  }
  path_ = path;
  driver_ = std::move(driver);
  started_.reset();
}

std::string PluginKind::path() {
  const std::lock_guard lock(mutex_);
  return path_;
}

int PluginKind::count() {
  const std::lock_guard lock(mutex_);
  start();
  return count_;
}

int64_t PluginKind::version_of(std::string_view library) {
  const std::lock_guard lock(mutex_);
  start();
  return count_ > 0 ? driver_->version_of(library) : 0;
}

std::vector<PluginBackend*> PluginKind::opened() const {
  std::vector<PluginBackend*> all;
  for (PluginBackend* backend : backends_) {
    if (backend != nullptr) all.push_back(backend);
  }
  return all;
}

int PluginKind::current_index() const { return current_indices[static_cast<size_t>(type_)]; }

void PluginKind::set_current_index(int index) {
  current_indices[static_cast<size_t>(type_)] = backend(index).device().index().value_or(0);
}

PluginKind& plugin_kind(DeviceType type) {
  auto* kind = dynamic_cast<PluginKind*>(&kind_of(resolve_alias(type)));
  PLAIT_CHECK_AS(ValueError, kind != nullptr, "device: expected an accelerator, but got '{}'",
                 Device(type));
  return *kind;
}

PluginBackend& plugin_backend(Device device) {
  return plugin_kind(device.type()).backend(device.index());
}

std::vector<PluginKind*> plugin_kinds() {
  std::vector<PluginKind*> all;
  for (size_t type = 0; type < kMostDeviceTypes; ++type) {
    if (auto* kind = dynamic_cast<PluginKind*>(find_kind(static_cast<DeviceType>(type)))) {
      all.push_back(kind);
    }
  }
  return all;
}

}  // namespace devices

DeviceType load_device(const std::string& path) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  std::error_code problem;
  const std::string whole = std::filesystem::canonical(path, problem);
  if (problem) throw FileError(problem, path);
  std::unique_ptr<plugin::Driver> driver;
  try {
    driver = devices::load_driver(whole);
  } catch (const Error& error) {
    fail("load_device: {}", error.what());
  }
  const std::string name(driver->name());
  PLAIT_CHECK(devices::is_device_name(name) && name != "cpu" && name != "meta",
              "load_device: expected a new name of lower-case letters, digits and underscores, but "
              "'{}' calls its device '{}'",
              path, name);
  if (devices::find_named(name) == nullptr) {
    const size_t type = static_cast<size_t>(devices::plugin_kinds().back()->type()) + 1;
    PLAIT_CHECK(type < kMostDeviceTypes, "load_device: there can be only {} types of device",
                kMostDeviceTypes);
    devices::add_kind(static_cast<DeviceType>(type), name, "");
  }
  devices::PluginKind& kind = *devices::find_named(name);
  kind.adopt(whole, std::move(driver));
  return kind.type();
}

void alias_device(std::string_view name, std::optional<std::string_view> target) {
  const devices::PluginKind* kind = devices::find_named(name);
  PLAIT_CHECK_AS(ValueError, kind != nullptr,
                 "alias_device: expected the name of an accelerator, such as 'cuda', but got '{}'",
                 name);
  const DeviceType other = target ? device_type_named(*target) : kind->type();
  PLAIT_CHECK_AS(ValueError, Device(other).is_accelerator(),
                 "alias_device: expected an accelerator as the target, but got '{}'",
                 Device(other));
  PLAIT_CHECK(other == kind->type() || kind->opened().empty(),
              "alias_device: '{}' is already in use", name);
  for (const devices::PluginKind* any : devices::plugin_kinds()) {
    if (any == kind || resolve_alias(any->type()) == kind->type()) set_alias(any->type(), other);
  }
}

}  // namespace plait
