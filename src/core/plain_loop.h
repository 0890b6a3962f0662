#pragma once

#include "core/function_ref.h"
#include "core/program.h"
#include "plait/plugin.h"

namespace plait {

inline plugin::Address address_of(const TensorView& view) {
  return reinterpret_cast<plugin::Address>(view.buffer) + view.offset * itemsize(view.dtype);
}

inline void* as_buffer(plugin::Address address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr): never followed
}

/// Gives `run` the call as plug-ins take it, with as few dimensions as can be, unless it is empty.
void with_plain_loop(const ProgramCall& call, FunctionRef<void(const plugin::Loop&)> run);

}  // namespace plait
