#pragma once

#include <string>

namespace plait {

/// A function that appends the bytes of its arguments to a key. They must have no padding.
inline auto appender_to(std::string& key) {
  return [&key](const auto&... values) {
    (key.append(reinterpret_cast<const char*>(&values), sizeof(values)), ...);
  };
}

}  // namespace plait
