#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/backend.h"
#include "devices/block_allocator.h"
#include "devices/fork_guard.h"
#include "devices/pinned_pool.h"
#include "plait/plugin.h"

namespace plait::devices {

/// A block of a device's memory that is freed with its last owner.
struct Held {
  Address address;
  size_t bytes;
};

/// What a stretch of work asked of its back end, by which it can be captured the next time.
struct Needs {
  bool host = false;
  size_t scratch_bytes = 0;
  std::vector<std::shared_ptr<const Held>> constants{};
};

struct Capture {
  std::shared_ptr<const Held> scratch;
  std::unique_ptr<plugin::Recording> recording;
};

/// Makes a back end of a plug-in's device. It adds what all devices need alike: caches of memory,
/// each thread's stream, and a way through the CPU.
class PluginBackend final : public Backend {
 public:
  PluginBackend(Device device, std::unique_ptr<plugin::Accelerator> accelerator);

  Device device() const override { return device_; }
  const plugin::Properties& properties() const { return properties_; }

  Allocation allocate(size_t bytes) override;
  void deallocate(const Allocation& allocation) noexcept override;
  std::shared_ptr<void> allocate_pinned(size_t bytes) override;
  bool is_pinned(const void* address) const;
  void upload(const void* source, const TensorView& destination, Blocking blocking) override;
  void download(const TensorView& source, void* destination, Blocking blocking) override;

  void run(const ProgramCall& call) override;
  /// None of them has a dtype that plug-ins lack.
  void run_all(std::span<const ProgramCall> calls) override;
  bool joins_loops() const override { return properties_.joins_loops; }
  Coverage coverage(const KernelType& type, DType dtype) const override;
  void run_kernel(const KernelUse& use, ViewSpan inputs, ViewSpan outputs) override;
  bool falls_back() const override { return true; }
  bool prefers_channels_last() const override { return properties_.prefers_channels_last; }

  int current_stream() const override;
  void set_current_stream(int id) const;
  int next_stream();
  /// Calls `use` with a stream, or with the device, while no other thread does.
  auto with_stream(int id, const auto& use) {
    const Lock lock = locked();
    return use(*streams_[id]);
  }
  auto with_accelerator(const auto& use) {
    const Lock lock = locked();
    return use(*accelerator_);
  }
  void synchronize();

  std::unique_ptr<Repeater> make_repeater(std::span<const Repeater::Step> steps) override;
  /// Runs `work` as usual.
  static Needs observe(FunctionRef<void()> work);
  /// `work` is the same as was observed, and did not need the host. None of it is done.
  Capture capture(const Needs& needs, FunctionRef<void()> work);
  /// `addresses` are those of the memory that it uses.
  void replay(const Capture& capture, std::span<const Address> addresses);

  MemoryStats memory_stats() const override;
  void reset_peak_memory_stats() override;
  void empty_cache() override;
  void set_cache_limit(int64_t bytes) override;
  void set_reserve_limit(int64_t bytes);

 private:
  class Call;
  /// Nothing that holds it may wait for the interpreter's lock.
  using Lock = std::unique_lock<std::recursive_mutex>;

  /// The pinned block that a stream's small uploads go through, and how much of it is taken.
  struct Outbox {
    std::byte* block = nullptr;
    size_t used = 0;
  };

  Lock locked() const;
  Address take(size_t bytes, int stream, BlockAllocator::Owner owner);
  std::shared_ptr<const Held> hold(size_t bytes, int stream);
  std::shared_ptr<const Held> constant(const void* data, size_t bytes, int stream);
  void drop_unused_constants();
  void note_use(Address address, int stream);
  /// Returns the event to wait for, if the caller has to.
  std::unique_ptr<plugin::Event> queue_upload(Address destination, const void* source, size_t bytes,
                                              Blocking blocking);
  std::unique_ptr<plugin::Event> end_copy(const void* host, int stream, Blocking blocking);
  void queue(FunctionRef<void(plugin::Stream&, Call&)> work);

  const Device device_;
  const ForkGuard fork_guard_;
  mutable std::recursive_mutex mutex_;
  const std::unique_ptr<plugin::Accelerator> accelerator_;
  const plugin::Properties properties_;
  /// For each kernel and dtype: 0 until the device has been asked, then 1 for no and 2 for yes.
  mutable std::array<std::array<std::atomic<uint8_t>, kAllDTypes.size()>, kMostKernels> kernels_{};
  Streams streams_;
  int last_stream_ = 0;
  BlockAllocator blocks_;
  PinnedPool pinned_;
  std::unordered_map<int, Outbox> outboxes_;
  /// By their bytes and then their stream.
  std::unordered_map<std::string, std::shared_ptr<const Held>> constants_;
  size_t constant_bytes_ = 0;
  /// The scratch memory that each stream's captures share, as they never run at once.
  std::unordered_map<int, std::weak_ptr<const Held>> arenas_;
  std::set<std::string> warned_;
  /// Those that have yet to be shown.
  std::vector<std::string> warnings_;
  /// Set during a capture.
  const Held* arena_ = nullptr;
};

}  // namespace plait::devices
