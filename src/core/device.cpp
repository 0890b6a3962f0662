#include "plait/device.h"

#include <charconv>
#include <limits>
#include <ostream>

#include "core/backend.h"
#include "core/check.h"

namespace plait {
namespace {

std::optional<int64_t> parse_index(std::string_view name) {
  const size_t colon = name.find(':');
  if (colon == std::string_view::npos) return std::nullopt;
  int64_t index = 0;
  const char* end = name.data() + name.size();
  const auto [stop, error] = std::from_chars(name.data() + colon + 1, end, index);
  PLAIT_CHECK(error == std::errc() && stop == end,
              "device: expected a name like 'cpu' or 'cpu:0', but got '{}'", name);
  return index;
}

}  // namespace

Device::Device(DeviceType type, std::optional<int64_t> index) : type_(type) {
  if (!index) return;
  constexpr int64_t kLargest = std::numeric_limits<int16_t>::max();
  PLAIT_CHECK(*index >= 0 && *index <= kLargest, "device: expected an index in [0, {}], but got {}",
              kLargest, *index);
  index_ = static_cast<int16_t>(*index);
}

Device::Device(std::string_view name)
    : Device(device_type_named(name.substr(0, name.find(':'))), parse_index(name)) {}

std::string_view Device::type_name() const { return kind_of(type_).name(); }

std::string to_string(Device device) {
  const std::optional<int> index = device.index();
  return index ? fmt::format("{}:{}", device.type_name(), *index) : std::string(device.type_name());
}

std::ostream& operator<<(std::ostream& stream, Device device) {
  return stream << to_string(device);
}

}  // namespace plait
