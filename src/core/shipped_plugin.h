#pragma once

#include <string>
#include <string_view>

namespace plait {

/// The path of one of plait's own plug-ins, which lie beside this library.
std::string shipped_plugin(std::string_view name);

}  // namespace plait
