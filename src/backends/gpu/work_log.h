#pragma once

#include <cstdint>
#include <string_view>

// If PLAIT_WORK_LOG names a file, each thing that a driver is asked to do adds a line to it.

namespace plait::gpu {

bool logs_work();

/// `kind` is one word, such as "launch". `bytes` are those of the arrays that the work is given.
void log_work(std::string_view kind, int64_t bytes = 0, std::string_view detail = {});

}  // namespace plait::gpu
