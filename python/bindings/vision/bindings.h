#pragma once

#include <string>
#include <string_view>

#include "parser/define.h"

namespace plait::python {

/// The bytes of a str, bytes or path object, as the system takes them.
std::string to_path(nb::handle path);
nb::str from_path(std::string_view path);

void bind_folders(nb::module_& module);
void bind_images(nb::module_& module);
void bind_transforms(nb::module_& module);
void bind_batches(nb::module_& module);

}  // namespace plait::python
