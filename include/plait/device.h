#pragma once

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>

namespace plait {

/// A kind of device. Those of `load_device` take the values after these. Mps and Xpu can be named,
/// and hold tensors only if a plug-in of that name is loaded.
enum class DeviceType : uint8_t { Cpu, Meta, Cuda, Mps, Xpu, OpenCL };

/// Where a tensor lives: "cpu", an accelerator such as "cuda:0", or "meta" for tensors that have a
/// shape and no values. An accelerator without an index is this thread's current one.
class Device {
 public:
  constexpr Device() = default;
  Device(DeviceType type, std::optional<int64_t> index = std::nullopt);
  /// Parses "cpu" or "cuda:0".
  Device(std::string_view name);
  Device(const char* name) : Device(std::string_view(name)) {}

  constexpr DeviceType type() const { return type_; }
  std::string_view type_name() const;
  constexpr std::optional<int> index() const {
    return index_ < 0 ? std::nullopt : std::optional<int>(index_);
  }
  constexpr bool is_cpu() const { return type_ == DeviceType::Cpu; }
  constexpr bool is_meta() const { return type_ == DeviceType::Meta; }
  constexpr bool is_accelerator() const { return !is_cpu() && !is_meta(); }

  friend constexpr bool operator==(Device, Device) = default;

 private:
  DeviceType type_ = DeviceType::Cpu;
  int16_t index_ = -1;
};

std::string to_string(Device device);
std::ostream& operator<<(std::ostream& stream, Device device);

}  // namespace plait
