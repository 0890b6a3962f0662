#pragma once

// Plug-ins know no uint16, uint32 or uint64. They get the same bits as signed integers, and
// Programs that treat those as unsigned.

#include <string_view>

#include "core/tensor_view.h"
#include "plait/plugin.h"

namespace plait::devices {

/// The signed dtype of the same width for those three, and any other dtype itself.
DType signed_twin(DType dtype);

/// Runs any Loop, as one or more that a plug-in understands.
void run_as_signed(const plugin::Loop& loop, plugin::Stream& stream, plugin::Services& services);

/// Whether the kernel's job is to move elements, so that it can serve the unsigned dtypes too.
bool moves_elements(std::string_view kernel);

/// Whether this call of a kernel gives the same bits with the signed twins of its dtypes.
bool can_run_as_signed(std::string_view kernel, const void* attributes, ViewSpan inputs,
                       DType result);

}  // namespace plait::devices
