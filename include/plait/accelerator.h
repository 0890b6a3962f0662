#pragma once

// Devices other than the CPU; see docs/devices.md.

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "plait/plugin.h"
#include "plait/tensor.h"

namespace plait {

/// Loads a device's plug-in, whose name `Device` then accepts. CUDA and OpenCL load on first use.
DeviceType load_device(const std::string& path);

/// Makes `name`, such as "cuda", stand for the accelerator `target`; without one, for itself again.
void alias_device(std::string_view name, std::optional<std::string_view> target);

/// 0 where there is no driver.
int device_count(DeviceType type);
/// "cuda" if that is available, and otherwise a type of accelerator that this process has used.
std::optional<DeviceType> current_accelerator();

/// The device that this thread means by a type without an index; at first, number 0.
Device current_device(DeviceType type);
void set_current_device(Device device);

plugin::Properties device_properties(Device device);
/// The bytes that all programs have left. Where the driver cannot tell, only this one's count.
int64_t free_memory(Device device);
/// Refuses allocations beyond this part of the device's memory.
void set_memory_fraction(double fraction, Device device);

/// Waits for all work on the device.
void synchronize(Device device);

plugin::Settings accelerator_settings();
void set_accelerator_settings(plugin::Settings settings);

/// A copy in host memory that `to` and `copy_` can use in the background, unless it is one already.
/// Without a device, it suits the current accelerator.
Tensor pin_memory(const Tensor& input, std::optional<Device> device = std::nullopt);
bool is_pinned(const Tensor& tensor);

/// What happens where a device has neither a kernel nor a decomposition for an op. `Warn` warns
/// once for each op.
enum class CpuFallback : uint8_t { Warn, Allow, Error };
CpuFallback get_cpu_fallback();
void set_cpu_fallback(CpuFallback policy);
/// How often each kernel has run on the CPU in a device's place.
std::map<std::string, int64_t> cpu_fallbacks();
void reset_cpu_fallbacks();

class Event;

/// A queue of work on a device. Memory that one stream has used is not given to a new tensor before
/// that stream is done with it, so only the order of the work is the program's concern.
class Stream {
 public:
  /// One of the device's 32 further streams, in turn.
  static Stream make(Device device);
  static Stream default_of(Device device);
  /// The one on which this thread queues work.
  static Stream current(Device device);

  Device device() const { return device_; }
  int id() const { return id_; }
  /// What the driver knows it by.
  uintptr_t handle() const;

  void make_current() const;
  bool is_done() const;
  void synchronize() const;
  /// These hold this stream's later work back, and return at once.
  void wait(const Event& event) const;
  void wait(const Stream& other) const;

  friend bool operator==(const Stream&, const Stream&) = default;

 private:
  Stream(Device device, int id) : device_(device), id_(id) {}

  Device device_;
  int id_;
};

/// The point in a stream at which it was last recorded. Before that it counts as done.
class Event {
 public:
  explicit Event(bool is_timed = false) : is_timed_(is_timed) {}

  void record(const Stream& stream);
  bool is_done() const;
  void synchronize() const;
  /// Both must be timed and done.
  double milliseconds_until(const Event& end) const;

 private:
  friend class Stream;

  bool is_timed_;
  Device device_;
  std::shared_ptr<plugin::Event> point_;
};

}  // namespace plait
