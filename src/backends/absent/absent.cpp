// Devices that programs name before they ask whether there is one.

#include "core/backend.h"
#include "core/check.h"

namespace plait {
namespace {

class AbsentBackend final : public Backend {
 public:
  explicit AbsentBackend(std::string_view name) : name_(name) {}

  std::string_view name() const override { return name_; }

  Device canonical(Device /*device*/) const override { refuse(); }
  Allocation allocate(size_t /*bytes*/, Device /*device*/) override { refuse(); }
  void deallocate(const Allocation& /*allocation*/) noexcept override {}
  void upload(const void* /*source*/, const TensorView& /*destination*/) override { refuse(); }
  void download(const TensorView& /*source*/, void* /*destination*/) override { refuse(); }
  void run(const ProgramCall& /*call*/) override { refuse(); }
  Kernel find_kernel(KernelId /*id*/) const override { refuse(); }

 private:
  [[noreturn]] void refuse() const {
    fail("device: this build of plait cannot put a tensor on '{}'; use 'cpu'", name_);
  }

  std::string_view name_;
};

[[maybe_unused]] const bool kRegistered = [] {
  register_backend(DeviceType::Cuda, std::make_unique<AbsentBackend>("cuda"));
  register_backend(DeviceType::Mps, std::make_unique<AbsentBackend>("mps"));
  register_backend(DeviceType::Xpu, std::make_unique<AbsentBackend>("xpu"));
  return true;
}();

}  // namespace
}  // namespace plait
