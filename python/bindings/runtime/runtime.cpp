#include "plait/runtime.h"

#include <nanobind/stl/string_view.h>

#include "backends/cpu/onednn/onednn.h"
#include "backends/cpu/programs/jit/compiled_program.h"
#include "backends/cpu/runtime/instruction_limit.h"
#include "binder.h"
#include "ops/decomposition.h"
#include "plait/cpu.h"

namespace plait::python {
namespace {

nb::typed<nb::dict, std::string, int64_t> stats_of(Device device) {
  const MemoryStats stats = memory_stats(device);
  nb::dict named;
  named["allocated_bytes"] = stats.allocated_bytes;
  named["peak_allocated_bytes"] = stats.peak_allocated_bytes;
  named["reserved_bytes"] = stats.reserved_bytes;
  named["cache_limit_bytes"] = stats.cache_limit_bytes;
  named["system_allocations"] = stats.system_allocations;
  if (device.is_accelerator()) named["peak_reserved_bytes"] = stats.peak_reserved_bytes;
  return named;
}

}  // namespace

void bind_runtime(Binder& binder) {
  nb::module_& module = binder.module;
  module.def("get_num_threads", get_num_threads, "The threads that one CPU op may use.");
  module.def("set_num_threads", set_num_threads, "num"_a,
             "Sets how many threads kernels on the CPU use.");
  module.def("_version", version);
  module.def(
      "_call_decomposed",
      [](const nb::callable& function) {
        const PreferDecompositions scope;
        return function();
      },
      "function"_a, "Calls `function` with decompositions in place of kernels.");
  module.def(
      "_call_with_jit_target",
      [](int target, const nb::callable& function) {
        const cpu::jit::TargetScope scope(static_cast<cpu::jit::Target>(target));
        return function();
      },
      "target"_a, "function"_a,
      "Calls `function` with the interpreter (0), AVX2 (1) or AVX-512 (2).");
  module.def("_jit_calls", cpu::jit::compiled_calls);
  module.def("_cpu_capability", cpu_capability);
  module.def("_onednn_version", cpu::onednn::library_version);
  module.def("_limit_instructions", cpu::limit_instructions, "allows_avx2"_a);
  module.def("_allows_winograd", allows_winograd);
  module.def("_set_allow_winograd", set_allow_winograd, "allows"_a);
  module.def("_memory_stats", stats_of, "device"_a);
  module.def("_reset_peak_memory_stats", reset_peak_memory_stats, "device"_a);
  module.def("_empty_cache", empty_cache, "device"_a);
  module.def("_set_cache_limit", set_cache_limit, "bytes"_a, "device"_a);
}

}  // namespace plait::python
