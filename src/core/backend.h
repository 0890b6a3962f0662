#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/function_ref.h"
#include "core/kernel_type.h"
#include "core/program.h"
#include "core/tensor_view.h"
#include "plait/device.h"
#include "plait/runtime.h"

namespace plait {

/// Device memory. `context` is the back end's own, to find the block again when it is freed.
struct Allocation {
  void* buffer = nullptr;
  size_t bytes = 0;
  void* context = nullptr;
};

/// Which of an op's calls a back end has kernels for.
enum class Coverage : uint8_t { None, Some, All };

/// Whether a copy has finished with the host's memory when its call returns.
enum class Blocking : bool { No, Yes };

/// Runs a fixed list of steps again and again, for less than the cost of queuing each.
class Repeater {
 public:
  struct Step {
    /// Whether it is the same work on this device whenever its buffers lie where they did.
    bool is_repeatable;
    std::vector<int32_t> buffers;
  };

  virtual ~Repeater() = default;
  /// `addresses` says where each buffer lies in this run.
  virtual void run(std::span<const uintptr_t> addresses, FunctionRef<void(size_t)> run_step) = 0;
};

/// Everything that plait needs from one device. Pointwise ops, reductions, casts and copies all
/// arrive as Programs. Other kernels are optional wherever the op has a decomposition.
class Backend {
 public:
  virtual ~Backend() = default;

  /// As its tensors report it.
  virtual Device device() const = 0;

  /// Throws OutOfMemoryError if it cannot.
  virtual Allocation allocate(size_t bytes) = 0;
  virtual void deallocate(const Allocation& allocation) noexcept = 0;
  /// Host memory that the device copies in the background; null if there is no such thing.
  virtual std::shared_ptr<void> allocate_pinned(size_t /*bytes*/) { return nullptr; }
  /// Copies between host memory and a contiguous tensor.
  virtual void upload(const void* source, const TensorView& destination, Blocking blocking) = 0;
  virtual void download(const TensorView& source, void* destination, Blocking blocking) = 0;

  virtual void run(const ProgramCall& call) = 0;
  /// Calls of which none writes what another uses.
  virtual void run_all(std::span<const ProgramCall> calls) {
    for (const ProgramCall& call : calls) run(call);
  }
  /// Whether its Programs may have ToFloat16 and ToBFloat16, by which loops over half types fuse.
  virtual bool rounds_to_halves() const { return joins_loops(); }
  /// See `plugin::Properties`.
  virtual bool joins_loops() const { return false; }
  /// `dtype` is that of the first output.
  virtual Coverage coverage(const KernelType& type, DType dtype) const = 0;
  /// Where that is Some: whether a kernel takes this call. The views have no memory.
  virtual bool takes(const KernelUse& /*use*/, ViewSpan /*inputs*/, ViewSpan /*outputs*/) const {
    return true;
  }
  virtual void run_kernel(const KernelUse& use, ViewSpan inputs, ViewSpan outputs) = 0;
  /// Whether `run_kernel` also takes the kernels that it lacks, by way of the CPU.
  virtual bool falls_back() const { return false; }

  /// Runs a kernel and then `epilogue`, which has the shape of the first output, reads it element
  /// by element, and writes nothing that the kernel reads. A back end may interleave the two.
  virtual void run_with_epilogue(const KernelUse& use, ViewSpan inputs, ViewSpan outputs,
                                 const ProgramCall& epilogue) {
    run_kernel(use, inputs, outputs);
    run(epilogue);
  }

  /// The stream on which this thread queues work. Only work on one stream runs in order.
  virtual int current_stream() const { return 0; }
  /// Null if the device has no cheaper way than to run each step.
  virtual std::unique_ptr<Repeater> make_repeater(std::span<const Repeater::Step> /*steps*/) {
    return nullptr;
  }

  /// Whether image-like results should be stored channels-last; see Storage.
  virtual bool prefers_channels_last() const { return false; }
  /// Whether its convolution kernels take images in NC1HWC0.
  virtual bool takes_blocked_images() const { return false; }

  virtual MemoryStats memory_stats() const { return {}; }
  virtual void reset_peak_memory_stats() {}
  virtual void empty_cache() {}
  virtual void set_cache_limit(int64_t /*bytes*/) {}
};

/// The devices of one DeviceType.
class DeviceKind {
 public:
  virtual ~DeviceKind() = default;

  /// Such as "cpu".
  virtual std::string_view name() const = 0;
  /// Without an index, this thread's current device. Throws if there is no such device.
  virtual Backend& backend(std::optional<int> index) = 0;
};

inline constexpr size_t kMostDeviceTypes = 64;

/// Kinds live as long as the process, since tensors in static storage may outlive anything.
void register_kind(DeviceType type, std::unique_ptr<DeviceKind> kind);
/// For a type that has one device, whatever the index.
void register_backend(DeviceType type, std::string_view name, std::unique_ptr<Backend> backend);
/// Null if there is none.
DeviceKind* find_kind(DeviceType type);
DeviceKind& kind_of(DeviceType type);

/// Makes `type` stand for `target` from now on; for itself again if they are the same.
void set_alias(DeviceType type, DeviceType target);
DeviceType resolve_alias(DeviceType type);

Backend& backend_of(Device device);

/// What `name` stands for. Throws, listing the known names, if it is none of them.
DeviceType device_type_named(std::string_view name);

}  // namespace plait
