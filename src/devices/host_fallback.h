#pragma once

#include "core/backend.h"

namespace plait::devices {

/// Runs the CPU's kernel on copies of a device's memory, as far as `CpuFallback` allows.
void run_on_host(Backend& backend, const KernelUse& use, ViewSpan inputs, ViewSpan outputs);

}  // namespace plait::devices
