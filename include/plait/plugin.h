#pragma once

// What a device's plug-in implements; see docs/plugins.md. It is all headers, so a plug-in does not
// link to plait. Any function may throw the exceptions of plait/error.h.

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "plait/dims.h"
#include "plait/dtype.h"
#include "plait/error.h"
#include "plait/plugin/program.h"
#include "plait/scalar.h"
#include "plait/small_vector.h"

namespace plait::plugin {

/// Changes whenever a plug-in has to be compiled again.
inline constexpr int kVersion = 2;

/// A byte of a device's memory. plait adds to addresses, and never follows them. 0 is none.
using Address = uintptr_t;

/// An input or output of a Loop: a number, or else an array with a stride for each of its sizes.
struct Argument {
  std::optional<Scalar> number{};
  Address address = 0;
  DType dtype = DType::Float32;
  /// In elements, and never negative.
  Dims strides{};
};

/// A Program at every index of `shape`, which has no size below 2 and may have no dimension. Inputs
/// are cast to `compute`, and results to their outputs' dtypes. An output may be the very elements
/// of an input.
struct Loop {
  const Program& program;
  /// Int32, Int64, Float32 or Float64.
  DType compute;
  /// Unless None, the first output combines the values along the dimensions from `kept` on. It is
  /// the only one, but with `Properties::joins_loops`. Then each further output whose strides along
  /// those dimensions are 0 does the same, and the others take their values as they are.
  Reducer reducer = Reducer::None;
  /// The kept dimensions, and the others, each go from the slowest in memory to the fastest.
  Dims shape{};
  size_t kept = 0;
  SmallVector<Argument, 4> inputs{};
  SmallVector<Argument, 2> outputs{};
};

/// An input or output of a kernel. It may have any strides, and sizes of 0.
struct Array {
  /// False for an optional input that was left out.
  bool defined = false;
  Address address = 0;
  DType dtype = DType::Float32;
  Dims shape{};
  Dims strides{};
};

/// A kernel's attributes, by the names that a printed graph shows. Dots lead into groups and lists,
/// as in "geometry.groups" and "axes.2.stride". A sampler also has "seed" and "counter".
class Attributes {
 public:
  virtual Scalar number(std::string_view name) const = 0;
  virtual Dims list(std::string_view name) const = 0;
  /// For plait's own plug-ins.
  virtual const void* native() const = 0;

 protected:
  ~Attributes() = default;
};

/// What the user allows.
struct Settings {
  /// Whether float32 operands may be rounded to TensorFloat-32.
  bool tf32_products = false;
  bool tf32_convolutions = true;
  /// Whether a library may do convolutions.
  bool library_convolutions = true;
};

/// A structured op, such as "matmul". It must write all of its outputs, or throw before it writes.
struct Kernel {
  std::string_view name;
  const Attributes& attributes;
  std::span<const Array> inputs;
  std::span<const Array> outputs;
  Settings settings;
  /// Its indices are known to be in range, so it need not wait for a check of them.
  bool has_sound_indices = false;
  /// Unless 0, where a sampler must read its seed and counter, as two uint64. Only with
  /// `Properties::joins_loops`.
  Address random_stream = 0;
};

/// What plait does for a Loop or a Kernel while that is being queued.
class Services {
 public:
  /// Memory for the work of this call.
  virtual Address scratch(size_t bytes) = 0;
  /// Lets later work use the newest `count` pieces of scratch memory before the call ends.
  virtual void release_scratch(size_t count) = 0;
  /// A copy of these bytes, which must not be written. It is made once and kept.
  virtual Address constant(const void* data, size_t bytes) = 0;
  /// Gives back to the driver what plait has cached, after a library has run out of memory.
  virtual void empty_cache() = 0;
  /// Waits for the work so far, and copies to the host. Such a call is never captured.
  virtual void read(void* destination, Address source, size_t bytes) = 0;
  /// Shows a warning once the call has ended, unless the device has given that one before.
  virtual void warn(std::string message) = 0;

 protected:
  ~Services() = default;
};

/// A point in a stream. Any thread may use it at any time. This one is reached as it is made.
class Event {
 public:
  virtual ~Event() = default;

  virtual bool is_done() { return true; }
  virtual void wait() {}
  /// Both are timed and done, and of one device.
  virtual double milliseconds_since(Event& earlier) {
    return std::chrono::duration<double, std::milli>(made_ - earlier.made_).count();
  }

 private:
  std::chrono::steady_clock::time_point made_ = std::chrono::steady_clock::now();
};

/// Work that a stream has captured.
class Recording {
 public:
  virtual ~Recording() = default;
  /// Queues it on that stream.
  virtual void replay() = 0;
};

/// Does work in the order in which it was queued. The defaults suit one that does it at once.
class Stream {
 public:
  virtual ~Stream() = default;

  /// The host's memory stays as it is until a later event is done.
  virtual void upload(Address destination, const void* source, size_t bytes) = 0;
  virtual void download(void* destination, Address source, size_t bytes) = 0;
  virtual void run(const Loop& loop, Services& services) = 0;
  /// Loops of which none writes what another uses. Only with `Properties::joins_loops`.
  virtual void run_all(std::span<const Loop> loops, Services& services) {
    for (const Loop& loop : loops) run(loop, services);
  }
  /// Only those of `Accelerator::has_kernel`.
  virtual void run_kernel(const Kernel& kernel, Services& /*services*/) {
    throw NotImplementedError(std::string(kernel.name) +
                              ": the device names a kernel that it lacks");
  }

  /// An event that is done once the work so far is.
  virtual std::unique_ptr<Event> mark(bool /*is_timed*/) { return std::make_unique<Event>(); }
  /// Holds later work back until an event of another stream of this device is done.
  virtual void wait(Event& event) { event.wait(); }
  /// Whether all its work is done. One that cannot tell waits until it is.
  virtual bool is_idle() {
    mark(false)->wait();
    return true;
  }

  /// Keeps what `work` queues instead of doing it. Only with `Properties::captures`.
  virtual std::unique_ptr<Recording> capture(const std::function<void()>& /*work*/) {
    return nullptr;
  }
  /// What other libraries know it by.
  virtual uintptr_t handle() const { return 0; }
};

struct Properties {
  std::string name;
  int64_t total_memory = 0;
  int processors = 1;
  /// The version of its architecture.
  int major = 0;
  int minor = 0;
  /// Whether the results of convolutions should lie channels-last.
  bool prefers_channels_last = false;
  bool captures = false;
  /// DLPack's number for this type of device; 12 is for any extension.
  int dlpack_type = 12;
  /// Whether it takes what graphs make to save launches and passes over memory: Programs that round
  /// to half types, reductions with several outputs, several Loops at once, random streams in its
  /// memory, and the kernels' operands that `KernelTraits` allow. Only plait's own plug-ins do.
  bool joins_loops = false;
};

/// Memory as DLPack describes it.
struct SharedPlace {
  void* data = nullptr;
  uint64_t byte_offset = 0;
};

/// One device. plait calls it and its streams from one thread at a time, and never destroys them.
class Accelerator {
 public:
  virtual ~Accelerator() = default;

  virtual Properties properties() = 0;
  /// The first is the default stream.
  virtual std::unique_ptr<Stream> make_stream() = 0;
  /// `dtype` is that of the first output.
  virtual bool has_kernel(std::string_view /*name*/, DType /*dtype*/) { return false; }

  /// 0 if there is no memory left. plait asks for large blocks, and cuts them up itself.
  virtual Address allocate(size_t bytes) = 0;
  /// No work is using the block any more.
  virtual void free(Address block) = 0;
  /// Host memory that streams copy in the background, aligned to 64 bytes; null if none is left.
  virtual void* allocate_pinned(size_t bytes) { return std::aligned_alloc(64, bytes); }
  virtual void free_pinned(void* block) { std::free(block); }
  /// What all programs together have left, if that is known.
  virtual std::optional<int64_t> free_memory() { return std::nullopt; }

  /// Waits for the work that other libraries have queued on the device.
  virtual void wait_for_other_libraries() {}
  // NOLINTNEXTLINE(performance-no-int-to-ptr): DLPack carries addresses as pointers
  virtual SharedPlace share(Address address) { return {reinterpret_cast<void*>(address)}; }
  virtual Address adopt(SharedPlace place) {
    return reinterpret_cast<Address>(place.data) + place.byte_offset;
  }
};

/// The devices of one type.
class Driver {
 public:
  virtual ~Driver() = default;

  /// Such as "opencl": a lower-case letter, and then more of those, digits or underscores.
  virtual std::string_view name() const = 0;
  /// It may throw to say why there are none.
  virtual int count() = 0;
  virtual std::unique_ptr<Accelerator> open(int index) = 0;
  /// The version of a library that it uses; 0 if it has none of that name.
  virtual int64_t version_of(std::string_view /*library*/) { return 0; }
};

}  // namespace plait::plugin

/// Makes a shared library the plug-in of this Driver.
#define PLAIT_PLUGIN(DriverClass)                                                            \
  extern "C" [[gnu::visibility("default")]] int plait_plugin_version() {                     \
    return ::plait::plugin::kVersion;                                                        \
  }                                                                                          \
  extern "C" [[gnu::visibility("default")]] ::plait::plugin::Driver* plait_plugin_driver() { \
    return new DriverClass; /* NOLINT(bugprone-macro-parentheses) */                         \
  }
