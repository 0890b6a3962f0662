#include "core/shipped_plugin.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <filesystem>

namespace plait {

std::string shipped_plugin(std::string_view name) {
  static const char kWithinThisLibrary = 0;
  Dl_info self{};
  dladdr(&kWithinThisLibrary, &self);
  return std::filesystem::path(self.dli_fname)
      .replace_filename(fmt::format("libplait_{}.so", name));
}

}  // namespace plait
