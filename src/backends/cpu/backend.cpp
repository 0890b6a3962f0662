#include "core/backend.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/programs/epilogue.h"
#include "backends/cpu/programs/programs.h"
#include "backends/cpu/runtime/allocator.h"
#include "core/check.h"

namespace plait::cpu {
namespace {

/// In the order in which they are asked.
std::vector<Kernel>& kernels_of(KernelId id) {
  // Never destroyed, since other threads may still run ops while the process exits.
  static auto& table = *new std::array<std::vector<Kernel>, kMostKernels>;
  return table[static_cast<size_t>(id)];
}

void run_first_kernel(const KernelUse& use, ViewSpan inputs, ViewSpan outputs, Epilogue* epilogue) {
  for (const Kernel& kernel : kernels_of(use.type->id)) {
    if (kernel.attempt(use.attributes, inputs, outputs, epilogue)) return;
  }
  fail<NotImplementedError>("{}: the CPU has no kernel for a {} result of shape {}", use.name,
                            outputs[0].dtype, outputs[0].shape);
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
  bool rounds_to_halves() const override { return true; }
  Coverage coverage(const KernelType& type, DType /*dtype*/) const override {
    const std::vector<Kernel>& kernels = kernels_of(type.id);
    if (kernels.empty()) return Coverage::None;
    return kernels.back().takes == nullptr ? Coverage::All : Coverage::Some;
  }
  bool takes(const KernelUse& use, ViewSpan inputs, ViewSpan outputs) const override {
    return std::ranges::any_of(kernels_of(use.type->id), [&](const Kernel& kernel) {
      return kernel.takes == nullptr || kernel.takes(use.attributes, inputs, outputs);
    });
  }
  void run_kernel(const KernelUse& use, ViewSpan inputs, ViewSpan outputs) override {
    run_first_kernel(use, inputs, outputs, nullptr);
  }
  void run_with_epilogue(const KernelUse& use, ViewSpan inputs, ViewSpan outputs,
                         const ProgramCall& call) override {
    Epilogue epilogue(call, outputs[0]);
    run_first_kernel(use, inputs, outputs, &epilogue);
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

void register_kernels(std::string_view name, std::vector<Kernel> kernels) {
  std::vector<Kernel>& entry = kernels_of(kernel_id(name));
  PLAIT_CHECK(entry.empty(), "{}: expected one KernelRegistration, but got two", name);
  entry = std::move(kernels);
}

}  // namespace plait::cpu
