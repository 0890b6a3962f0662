#pragma once

// Plug-ins know no uint16, uint32 or uint64. They get the same bits as signed integers, and
// Programs that treat those as unsigned.

#include "core/kernel_type.h"
#include "core/tensor_view.h"
#include "plait/plugin.h"

namespace plait::devices {

/// The signed dtype of the same width for those three, and any other dtype itself.
DType signed_twin(DType dtype);

/// Runs any Loop, as one or more that a plug-in understands.
void run_as_signed(const plugin::Loop& loop, plugin::Stream& stream, plugin::Services& services);

/// Whether this call of a kernel gives the same bits with the signed twins of its dtypes.
bool can_run_as_signed(const KernelUse& use, ViewSpan inputs, DType result);

}  // namespace plait::devices
