#pragma once

#include <map>
#include <string>

#include "core/function_ref.h"

namespace plait::cpu::lapack {

/// Addresses by their symbols.
using Routines = std::map<std::string, void*>;

/// Stand-ins for the routines in which LAPACK spends its time. Each cuts a large call into parts
/// for plait's threads, which call the routine that `serial` finds.
Routines threaded_routines(FunctionRef<void*(const std::string&)> serial);

}  // namespace plait::cpu::lapack
