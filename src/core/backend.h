#pragma once

#include <cstddef>
#include <memory>
#include <string_view>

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

/// The kernel of a structured op. `attributes` points to the op's attribute struct.
using Kernel = void (*)(const void* attributes, ViewSpan inputs, ViewSpan outputs);

/// A small number that stands for a kernel's name in this process.
enum class KernelId : uint16_t {};
KernelId kernel_id(std::string_view name);

/// Everything that plait needs from a kind of device. Pointwise ops, reductions, casts and copies
/// all arrive as Programs. Other kernels are optional wherever the op has a decomposition.
class Backend {
 public:
  virtual ~Backend() = default;

  /// The device type's name, such as "cpu".
  virtual std::string_view name() const = 0;
  /// Turns the user's spelling of a device into the one that its tensors report, or throws.
  virtual Device canonical(Device device) const { return {device.type()}; }

  /// Throws OutOfMemoryError if it cannot.
  virtual Allocation allocate(size_t bytes, Device device) = 0;
  virtual void deallocate(const Allocation& allocation) noexcept = 0;
  /// Copies between host memory and a contiguous tensor.
  virtual void upload(const void* source, const TensorView& destination) = 0;
  virtual void download(const TensorView& source, void* destination) = 0;

  virtual void run(const ProgramCall& call) = 0;
  /// Null where the back end has no such kernel.
  virtual Kernel find_kernel(KernelId id) const = 0;

  /// Runs a kernel and then `epilogue`, which has the shape of the first output, reads it element
  /// by element, and writes nothing that the kernel reads. A back end may interleave the two.
  virtual void run_with_epilogue(KernelId id, const void* attributes, ViewSpan inputs,
                                 ViewSpan outputs, const ProgramCall& epilogue) {
    find_kernel(id)(attributes, inputs, outputs);
    run(epilogue);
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

/// Back ends live as long as the process, since tensors in static storage may outlive anything.
void register_backend(DeviceType type, std::unique_ptr<Backend> backend);
Backend& backend_of(Device device);

/// The type of the back end called `name`. Throws, listing the known ones, if there is none.
DeviceType device_type_named(std::string_view name);

}  // namespace plait
