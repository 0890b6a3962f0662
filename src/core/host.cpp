#include "core/host.h"

#include <fmt/core.h>

#include <cstdio>

namespace plait {

void HostHooks::print_warning(const std::string& message) {
  fmt::print(stderr, "plait: warning: {}\n", message);
}

HostHooks& host() {
  static HostHooks hooks;
  return hooks;
}

}  // namespace plait
