#include "core/backend.h"

#include <array>
#include <atomic>
#include <string>
#include <utility>

#include "core/check.h"

namespace plait {
namespace {

// Constant-initialized, so back ends can register from any static initializer.
std::array<std::atomic<DeviceKind*>, kMostDeviceTypes> kinds{};
/// For each type, one more than the type that it stands for, or 0.
std::array<std::atomic<uint8_t>, 256> aliases{};

class SingleDevice final : public DeviceKind {
 public:
  SingleDevice(std::string_view name, std::unique_ptr<Backend> backend)
      : name_(name), backend_(std::move(backend)) {}

  std::string_view name() const override { return name_; }
  Backend& backend(std::optional<int> /*index*/) override { return *backend_; }

 private:
  std::string_view name_;
  std::unique_ptr<Backend> backend_;
};

}  // namespace

void register_kind(DeviceType type, std::unique_ptr<DeviceKind> kind) {
  kinds[static_cast<size_t>(type)] = kind.release();
}

void register_backend(DeviceType type, std::string_view name, std::unique_ptr<Backend> backend) {
  register_kind(type, std::make_unique<SingleDevice>(name, std::move(backend)));
}

DeviceKind* find_kind(DeviceType type) {
  const auto index = static_cast<size_t>(type);
  return index < kinds.size() ? kinds[index].load(std::memory_order_acquire) : nullptr;
}

DeviceKind& kind_of(DeviceType type) {
  DeviceKind* kind = find_kind(type);
  PLAIT_CHECK(kind != nullptr, "device: no back end has the type number {}",
              static_cast<int>(type));
  return *kind;
}

void set_alias(DeviceType type, DeviceType target) {
  aliases[static_cast<size_t>(type)] = static_cast<uint8_t>(target) + 1;
}

DeviceType resolve_alias(DeviceType type) {
  const uint8_t alias = aliases[static_cast<size_t>(type)].load(std::memory_order_relaxed);
  return alias == 0 ? type : static_cast<DeviceType>(alias - 1);
}

Backend& backend_of(Device device) {
  const DeviceType type = resolve_alias(device.type());
  if (type != DeviceType::Cpu) return kind_of(type).backend(device.index());
  static Backend& cpu = kind_of(type).backend({});
  return cpu;
}

DeviceType device_type_named(std::string_view name) {
  for (size_t type = 0; type < kinds.size(); ++type) {
    const DeviceKind* kind = kinds[type];
    if (kind != nullptr && kind->name() == name)
      return resolve_alias(static_cast<DeviceType>(type));
  }
  std::string known;
  for (const DeviceKind* kind : kinds) {
    if (kind != nullptr) known += fmt::format("{}'{}'", known.empty() ? "" : ", ", kind->name());
  }
  fail("device: expected one of {}, but got '{}'", known, name);
}

}  // namespace plait
