#include <array>
#include <utility>

#include "backends/cuda/compiler.h"
#include "backends/cuda/context.h"
#include "backends/cuda/stream.h"
#include "core/check.h"

namespace plait::cuda {
namespace {

using plugin::Address;

constexpr int kDLPackCuda = 2;

/// It uses the primary context, as the CUDA runtime does, so other libraries can read its memory.
class Device final : public gpu::Target {
 public:
  explicit Device(int index) {
    int device = 0;
    PLAIT_CALL(driver(), cuDeviceGet, &device, index);
    PLAIT_CALL(driver(), cuDevicePrimaryCtxRetain, &context_, device);
    std::array<char, 256> name{};
    PLAIT_CALL(driver(), cuDeviceGetName, name.data(), name.size() - 1, device);
    size_t bytes = 0;
    PLAIT_CALL(driver(), cuDeviceTotalMem_v2, &bytes, device);
    properties_ = {.name = name.data(),
                   .total_memory = static_cast<int64_t>(bytes),
                   .processors = attribute_of(index, kProcessorCount),
                   .major = attribute_of(index, kCapabilityMajor),
                   .minor = attribute_of(index, kCapabilityMinor),
                   .prefers_channels_last = true,
                   .captures = true,
                   .dlpack_type = kDLPackCuda,
                   .joins_loops = true};
  }

  plugin::Properties properties() override { return properties_; }
  std::unique_ptr<plugin::Stream> make_stream() override {
    return cuda::make_stream(*this, context_, !std::exchange(has_streams_, true));
  }
  int lanes() const override { return kLanes; }
  int processors() const override { return properties_.processors; }
  bool has_tensor_cores() const override { return properties_.major >= 8; }
  bool has_plain_addresses() const override { return true; }

  Address allocate(size_t bytes) override {
    const InContext scope(context_);
    DevicePointer block = 0;
    const int status = driver().cuMemAlloc_v2(&block, bytes);
    if (status == kOutOfMemory) return 0;
    driver().check(status, "cuMemAlloc");
    return block;
  }

  void free(Address block) override {
    const InContext scope(context_);
    PLAIT_CALL(driver(), cuMemFree_v2, block);
  }

  void* allocate_pinned(size_t bytes) override {
    const InContext scope(context_);
    void* block = nullptr;
    const int status = driver().cuMemHostAlloc(&block, bytes, kPinnedForAllDevices);
    if (status == kOutOfMemory) return nullptr;
    driver().check(status, "cuMemHostAlloc");
    return block;
  }

  void free_pinned(void* block) override {
    const InContext scope(context_);
    PLAIT_CALL(driver(), cuMemFreeHost, block);
  }

  void wait_for_other_libraries() override {
    const InContext scope(context_);
    driver().check(driver().cuCtxSynchronize(), "cuCtxSynchronize");
  }

  std::optional<int64_t> free_memory() override {
    const InContext scope(context_);
    size_t left = 0;
    size_t total = 0;
    PLAIT_CALL(driver(), cuMemGetInfo_v2, &left, &total);
    return static_cast<int64_t>(left);
  }

 private:
  /// The module stays loaded, as the kernel is kept for good.
  std::unique_ptr<gpu::Binary> compile(const std::string& source,
                                       const std::string& name) override {
    const std::string cubin = cached_cubin(source, 10 * properties_.major + properties_.minor);
    const InContext scope(context_);
    Handle module = nullptr;
    PLAIT_CALL(driver(), cuModuleLoadData, &module, cubin.data());
    auto kernel = std::make_unique<Kernel>();
    PLAIT_CALL(driver(), cuModuleGetFunction, &kernel->function, module, name.c_str());
    return kernel;
  }

  Handle context_ = nullptr;
  plugin::Properties properties_;
  bool has_streams_ = false;
};

class Driver final : public plugin::Driver {
 public:
  std::string_view name() const override { return "cuda"; }

  int count() override {
    PLAIT_CALL(driver(), cuInit, 0);
    const int version = driver_version();
    PLAIT_CHECK(version >= 12000, "expected a driver for CUDA 12 or later, but found one for {}.{}",
                version / 1000, version % 1000 / 10);
    int count = 0;
    PLAIT_CALL(driver(), cuDeviceGetCount, &count);
    return count;
  }

  std::unique_ptr<plugin::Accelerator> open(int index) override {
    return std::make_unique<Device>(index);
  }

  int64_t version_of(std::string_view library) override {
    if (library == "cuda") return driver_version();
    const CudnnApi* api = library == "cudnn" ? cudnn() : nullptr;
    return api != nullptr ? static_cast<int64_t>(api->cudnnGetVersion()) : 0;
  }
};

}  // namespace
}  // namespace plait::cuda

PLAIT_PLUGIN(plait::cuda::Driver)
