#include "core/backend.h"

#include <cstring>
#include <vector>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/programs/epilogue.h"
#include "backends/cpu/programs/programs.h"
#include "backends/cpu/runtime/allocator.h"
#include "core/check.h"

namespace plait::cpu {
namespace {

std::vector<Kernel>& kernels() {
  // Never destroyed, since other threads may still run ops while the process exits.
  static auto& table = *new std::vector<Kernel>;
  return table;
}

class CpuBackend final : public Backend {
 public:
  Device device() const override { return {}; }

  Allocation allocate(size_t bytes) override { return allocator().allocate(bytes); }
  void deallocate(const Allocation& allocation) noexcept override {
    allocator().deallocate(allocation);
  }
  void upload(const void* source, const TensorView& destination, Blocking /*blocking*/) override {
    std::memcpy(destination.bytes(), source, destination.numel() * itemsize(destination.dtype));
  }
  void download(const TensorView& source, void* destination, Blocking /*blocking*/) override {
    std::memcpy(destination, source.bytes(), source.numel() * itemsize(source.dtype));
  }

  void run(const ProgramCall& call) override {
    if (call.reducer == Reducer::None) return run_pointwise(call);
    run_reduction(call);
  }
  bool has_kernel(KernelId id, DType /*dtype*/) const override {
    const auto index = static_cast<size_t>(id);
    return index < kernels().size() && kernels()[index] != nullptr;
  }
  void run_kernel(KernelId id, const void* attributes, ViewSpan inputs, ViewSpan outputs) override {
    kernels()[static_cast<size_t>(id)](attributes, inputs, outputs, nullptr);
  }
  void run_with_epilogue(KernelId id, const void* attributes, ViewSpan inputs, ViewSpan outputs,
                         const ProgramCall& call) override {
    Epilogue epilogue(call, outputs[0]);
    kernels()[static_cast<size_t>(id)](attributes, inputs, outputs, &epilogue);
    epilogue.finish();
  }

  bool prefers_channels_last() const override { return true; }
  bool takes_blocked_images() const override { return true; }

  MemoryStats memory_stats() const override { return allocator().stats(); }
  void reset_peak_memory_stats() override { allocator().reset_peak(); }
  void empty_cache() override { allocator().empty_cache(); }
  void set_cache_limit(int64_t bytes) override { allocator().set_cache_limit(bytes); }
};

[[maybe_unused]] const bool kRegistered =
    (register_backend(DeviceType::Cpu, "cpu", std::make_unique<CpuBackend>()), true);

}  // namespace

void register_kernel(KernelId id, Kernel kernel) {
  const auto index = static_cast<size_t>(id);
  if (index >= kernels().size()) kernels().resize(index + 1);
  PLAIT_CHECK(kernels()[index] == nullptr, "two CPU kernels share the name of kernel {}", index);
  kernels()[index] = kernel;
}

}  // namespace plait::cpu
