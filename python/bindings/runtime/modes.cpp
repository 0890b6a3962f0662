// What holds for a stretch of a program: inference, anomaly detection, autocast, the default
// device.

#include "autograd/engine.h"
#include "binder.h"
#include "plait/autocast.h"
#include "plait/autograd.h"

namespace plait::python {
namespace {

thread_local std::optional<Device> chosen_device;
/// Those of the `with` blocks that this thread is in.
thread_local std::vector<Device> entered_devices;

void bind_default_device(nb::module_& module) {
  def(
      module, "set_default_device(device)",
      [](const OptionalDevice& device) {
        chosen_device = device ? std::optional(device->get()) : std::nullopt;
      },
      "Chooses where this thread's factories put tensors unless they are told.");
  def(
      module, "get_default_device()", [] { return default_device().value_or(Device()); },
      "Where this thread's factories put tensors unless they are told.");
  nb::borrow<nb::class_<Device>>(nb::type<Device>())
      .def(Method("__enter__(self)",
                  [](Device self) {
                    entered_devices.push_back(self);
                    return self;
                  }))
      .def(Method("__exit__(self, *exception)", [](Device self, const nb::args& /*exception*/) {
        PLAIT_CHECK(!entered_devices.empty(), "device: this thread has not entered '{}'", self);
        entered_devices.pop_back();
      }));
}

void bind_autocast(nb::module_& module) {
  nb::class_<AutocastState>(module, "_AutocastState")
      .def(Property::settable("cache_enabled", &AutocastState::cache_enabled))
      .def(Method("is_enabled(self, device)",
                  [](const AutocastState& self, Device device) {
                    return device.is_cpu() ? self.enabled : self.accelerator == device.type();
                  }))
      .def(Method("dtype_on(self, device)", [](const AutocastState& self, Device device) {
        return device.is_cpu() ? self.dtype : self.accelerator_dtype;
      }));
  def(module, "_set_autocast(device, half, enabled)",
      [](Device device, DType half, bool enabled) { set_autocast(device.type(), half, enabled); });
  def(module, "_autocast_state()", autocast_state);
  def(module, "_set_autocast_state(state)", set_autocast_state);
  def(module, "clear_autocast_cache()", clear_autocast_cache,
      "Drops the casts that autocast keeps.");
  def(module, "_unscale_gradients(grads, inverse_scale)", unscale_gradients);
}

}  // namespace

std::optional<Device> default_device() {
  return entered_devices.empty() ? chosen_device : entered_devices.back();
}

void bind_modes(Binder& binder) {
  nb::module_& module = binder.module;
  bind_default_device(module);
  bind_autocast(module);
  def(module, "is_inference_mode_enabled()", is_inference_mode_enabled,
      "Whether this thread is inside `inference_mode`.");
  def(module, "_set_inference_mode(mode)", set_inference_mode);
  def(
      module, "is_anomaly_enabled()", [] { return autograd::anomaly_detection().enabled; },
      "Whether anomaly detection is on.");
  def(
      module, "is_anomaly_check_nan_enabled()",
      [] { return autograd::anomaly_detection().check_nan; },
      "Whether anomaly detection looks for NaN in gradients.");
  def(
      module, "set_anomaly_enabled(enabled, check_nan=True)",
      [](bool enabled, bool check_nan) {
        autograd::set_anomaly_detection({enabled, check_nan});
      },
      "Switches `autograd.detect_anomaly` on or off.");
  def(module, "_is_in_partial_pass()", autograd::is_in_partial_pass);
}

}  // namespace plait::python
