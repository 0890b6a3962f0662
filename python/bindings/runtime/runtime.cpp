#include "plait/runtime.h"

#include "backends/cpu/onednn/onednn.h"
#include "backends/cpu/programs/jit/compiled_program.h"
#include "backends/cpu/runtime/instruction_limit.h"
#include "backends/cpu/runtime/rehearsal.h"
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
  def(module, "get_num_threads()", get_num_threads, "The threads that one CPU op may use.");
  def(module, "set_num_threads(num)", set_num_threads,
      "Sets how many threads kernels on the CPU use.");
  def(module, "_version()", version);
  def(
      module, "_call_decomposed(function)",
      [](const nb::callable& function) {
        const PreferDecompositions scope;
        return function();
      },
      "Calls `function` with decompositions in place of kernels.");
  def(
      module, "_call_with_jit_target(target, function)",
      [](int target, const nb::callable& function) {
        const cpu::jit::TargetScope scope(static_cast<cpu::jit::Target>(target));
        return function();
      },
      "Calls `function` with the interpreter (0), AVX2 (1) or AVX-512 (2).");
  def(module, "_jit_calls()", cpu::jit::compiled_calls);
  def(module, "_cpu_capability()", cpu_capability);
  def(module, "_onednn_version()", cpu::onednn::library_version);
  def(module, "_limit_instructions(allows_avx2)", cpu::limit_instructions);
  def(module, "_set_rehearsing(rehearses)", cpu::set_rehearsing);
  def(module, "_allows_winograd()", allows_winograd);
  def(module, "_set_allow_winograd(allows)", set_allow_winograd);
  def(module, "_memory_stats(device)", stats_of);
  def(module, "_reset_peak_memory_stats(device)", reset_peak_memory_stats);
  def(module, "_empty_cache(device)", empty_cache);
  def(module, "_set_cache_limit(bytes, device)", set_cache_limit);
}

}  // namespace plait::python
