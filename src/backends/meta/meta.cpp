// The device whose tensors have shapes and no values.

#include "core/backend.h"
#include "core/check.h"

namespace plait {
namespace {

class MetaBackend final : public Backend {
 public:
  std::string_view name() const override { return "meta"; }

  Allocation allocate(size_t bytes, Device /*device*/) override { return {nullptr, bytes}; }
  void deallocate(const Allocation& /*allocation*/) noexcept override {}
  void upload(const void* /*source*/, const TensorView& /*destination*/) override {}
  void download(const TensorView& /*source*/, void* /*destination*/) override {
    fail<NotImplementedError>("a tensor on the meta device has no values");
  }

  void run(const ProgramCall& /*call*/) override {}
  Kernel find_kernel(KernelId /*id*/) const override {
    return [](const void* /*attributes*/, ViewSpan /*inputs*/, ViewSpan /*outputs*/) {};
  }
};

[[maybe_unused]] const bool kRegistered =
    (register_backend(DeviceType::Meta, std::make_unique<MetaBackend>()), true);

}  // namespace
}  // namespace plait
