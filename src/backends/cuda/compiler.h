#pragma once

#include <string>

namespace plait::cuda {

/// The threads of a block.
inline constexpr int kLanes = 256;

/// The machine code of `source`, which follows the dialect, for an architecture such as 90. It
/// comes from the disk cache if that has it.
std::string cached_cubin(const std::string& source, int architecture);

}  // namespace plait::cuda
