#pragma once

#include <cstdint>

#include "core/function_ref.h"

// A rehearsal shows how work would be shared among more threads than the machine has cores. Kernels
// cut it up for `get_num_threads()` as ever, but the calling thread does the parts in turn, and the
// profiler times each. benchmarks/many_cores.py makes a prediction of those times.

namespace plait::cpu {

void set_rehearsing(bool rehearses);
bool is_rehearsing();
bool is_in_rehearsed_part();

/// Calls `job(part)` for each part, as an event "part" within an event "parallel". That one's only
/// shape is the number of `tasks` that were to be had.
void rehearse(int64_t tasks, int parts, FunctionRef<void(int)> job);

}  // namespace plait::cpu
