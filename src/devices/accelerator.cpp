#include "plait/accelerator.h"

#include <algorithm>
#include <atomic>

#include "autograd/streams.h"
#include "core/deferral.h"
#include "core/host.h"
#include "core/tensor_impl.h"
#include "core/tracer.h"
#include "devices/plugin_kind.h"
#include "ops/creation/copy.h"
#include "plait/ops/creation.h"

namespace plait {
namespace {

using devices::plugin_backend;
using devices::plugin_kind;

std::atomic<bool> tf32_products = plugin::Settings().tf32_products;
std::atomic<bool> tf32_convolutions = plugin::Settings().tf32_convolutions;
std::atomic<bool> library_convolutions = plugin::Settings().library_convolutions;

/// A graph holds ops, and runs them on the stream of its caller.
void leave_trace() {
  interrupt_trace("uses a device's streams or events");
  run_pending();
}

void order_streams(Device device, int waiting, int awaited) {
  devices::PluginBackend& backend = plugin_backend(device);
  const auto end =
      backend.with_stream(awaited, [](plugin::Stream& own) { return own.mark(false); });
  backend.with_stream(waiting, [&](plugin::Stream& own) { own.wait(*end); });
}

[[maybe_unused]] const auto kOrdersBackwardPasses = wait_for_stream = order_streams;

}  // namespace

int device_count(DeviceType type) {
  return Device(type).is_accelerator() ? plugin_kind(type).count() : 1;
}

std::optional<DeviceType> current_accelerator() {
  if (device_count(DeviceType::Cuda) > 0) return resolve_alias(DeviceType::Cuda);
  for (const devices::PluginKind* kind : devices::plugin_kinds()) {
    if (!kind->opened().empty()) return kind->type();
  }
  return std::nullopt;
}

Device current_device(DeviceType type) { return backend_of(type).device(); }

void set_current_device(Device device) {
  devices::PluginKind& kind = plugin_kind(device.type());
  const int index = device.index().value_or(kind.current_index());
  if (index != kind.current_index()) interrupt_trace("changes the current device");
  kind.set_current_index(index);
}

plugin::Properties device_properties(Device device) { return plugin_backend(device).properties(); }

int64_t free_memory(Device device) {
  devices::PluginBackend& backend = plugin_backend(device);
  return backend.with_accelerator(std::mem_fn(&plugin::Accelerator::free_memory))
      .value_or(backend.properties().total_memory - backend.memory_stats().reserved_bytes);
}

void set_memory_fraction(double fraction, Device device) {
  PLAIT_CHECK_AS(ValueError, fraction >= 0 && fraction <= 1,
                 "set_memory_fraction: expected a fraction in [0, 1], but got {}", fraction);
  devices::PluginBackend& backend = plugin_backend(device);
  const auto total = static_cast<double>(backend.properties().total_memory);
  backend.set_reserve_limit(static_cast<int64_t>(fraction * total));
}

void synchronize(Device device) {
  if (!device.is_accelerator()) return;
  leave_trace();
  devices::PluginBackend& backend = plugin_backend(device);
  host().run_unlocked([&] { backend.synchronize(); });
}

plugin::Settings accelerator_settings() {
  return {tf32_products, tf32_convolutions, library_convolutions};
}

void set_accelerator_settings(plugin::Settings settings) {
  run_pending();
  tf32_products = settings.tf32_products;
  tf32_convolutions = settings.tf32_convolutions;
  library_convolutions = settings.library_convolutions;
}

Tensor pin_memory(const Tensor& input, std::optional<Device> device) {
  PLAIT_CHECK(input.device().is_cpu(),
              "pin_memory: expected a tensor on the CPU, but got one on {}", input.device());
  if (is_pinned(input)) return input;
  interrupt_trace("pins a tensor");
  const std::optional<DeviceType> type = device ? device->type() : current_accelerator();
  PLAIT_CHECK(type, "pin_memory: expected an accelerator to pin for, but none is in use");
  const Layout layout = layout_like("pin_memory", input, MemoryFormat::Preserve);
  const std::shared_ptr<void> memory =
      plugin_backend(device.value_or(*type))
          .allocate_pinned(input.numel() * itemsize(input.dtype()));
  return from_blob(memory.get(), layout.shape, input.dtype(), layout.strides, [memory] {})
      .copy_(input);
}

bool is_pinned(const Tensor& tensor) {
  Storage& storage = *tensor.impl().storage;
  if (!storage.device().is_cpu() || !storage.is_borrowed()) return false;
  return std::ranges::any_of(devices::plugin_kinds(), [&](const devices::PluginKind* kind) {
    return std::ranges::any_of(kind->opened(), [&](const devices::PluginBackend* backend) {
      return backend->is_pinned(storage.plain_buffer());
    });
  });
}

Stream Stream::make(Device device) {
  devices::PluginBackend& backend = plugin_backend(device);
  return {backend.device(), backend.next_stream()};
}

Stream Stream::default_of(Device device) { return {plugin_backend(device).device(), 0}; }

Stream Stream::current(Device device) {
  const devices::PluginBackend& backend = plugin_backend(device);
  return {backend.device(), backend.current_stream()};
}

uintptr_t Stream::handle() const {
  return plugin_backend(device_).with_stream(id_, std::mem_fn(&plugin::Stream::handle));
}

void Stream::make_current() const {
  leave_trace();
  plugin_backend(device_).set_current_stream(id_);
}

bool Stream::is_done() const {
  leave_trace();
  return plugin_backend(device_).with_stream(id_, std::mem_fn(&plugin::Stream::is_idle));
}

void Stream::synchronize() const {
  Event end;
  end.record(*this);
  end.synchronize();
}

void Stream::wait(const Event& event) const {
  leave_trace();
  if (!event.point_) return;
  if (event.device_ != device_) return event.synchronize();
  plugin_backend(device_).with_stream(id_,
                                      [&](plugin::Stream& stream) { stream.wait(*event.point_); });
}

void Stream::wait(const Stream& other) const {
  Event end;
  end.record(other);
  wait(end);
}

void Event::record(const Stream& stream) {
  leave_trace();
  point_ = plugin_backend(stream.device()).with_stream(stream.id(), [&](plugin::Stream& own) {
    return own.mark(is_timed_);
  });
  device_ = stream.device();
}

bool Event::is_done() const {
  leave_trace();
  return !point_ || point_->is_done();
}

void Event::synchronize() const {
  leave_trace();
  if (const std::shared_ptr<plugin::Event> point = point_) {
    host().run_unlocked([&] { point->wait(); });
  }
}

double Event::milliseconds_until(const Event& end) const {
  PLAIT_CHECK_AS(ValueError, is_timed_ && end.is_timed_,
                 "elapsed_time: expected two events with enable_timing=True");
  PLAIT_CHECK_AS(ValueError, point_ && end.point_ && device_ == end.device_,
                 "elapsed_time: expected two events that were recorded on one device");
  PLAIT_CHECK(is_done() && end.is_done(),
              "elapsed_time: expected two events that are done; synchronize first");
  return end.point_->milliseconds_since(*point_);
}

}  // namespace plait
