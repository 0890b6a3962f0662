// The device whose tensors have shapes and no values.

#include "core/backend.h"
#include "core/check.h"

namespace plait {
namespace {

class MetaBackend final : public Backend {
 public:
  Device device() const override { return {DeviceType::Meta}; }

  Allocation allocate(size_t bytes) override { return {nullptr, bytes}; }
  void deallocate(const Allocation& /*allocation*/) noexcept override {}
  void upload(const void* /*source*/, const TensorView& /*destination*/,
              Blocking /*blocking*/) override {}
  void download(const TensorView& /*source*/, void* /*destination*/,
                Blocking /*blocking*/) override {
    fail<NotImplementedError>("a tensor on the meta device has no values");
  }

  void run(const ProgramCall& /*call*/) override {}
  Coverage coverage(const KernelType& /*type*/, DType /*dtype*/) const override {
    return Coverage::All;
  }
  void run_kernel(const KernelUse& /*use*/, ViewSpan /*inputs*/, ViewSpan /*outputs*/) override {}
};

[[maybe_unused]] const bool kRegistered =
    (register_backend(DeviceType::Meta, "meta", std::make_unique<MetaBackend>()), true);

}  // namespace
}  // namespace plait
