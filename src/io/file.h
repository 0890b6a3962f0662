#pragma once

#include <string>
#include <string_view>

#include "core/function_ref.h"
#include "io/format.h"

namespace plait::io {

/// Makes a file of all that `produce` writes. A file already at `path` is replaced atomically, so
/// it survives any failure. `op` is for messages.
void write_file(std::string_view op, const std::string& path, FunctionRef<void(Write)> produce);

Checkpoint read_file(const std::string& path, Origins& origins);

}  // namespace plait::io
