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
  module.def(
      "set_default_device",
      [](const OptionalDevice& device) {
        chosen_device = device ? std::optional(device->get()) : std::nullopt;
      },
      "device"_a.none(), "Chooses where this thread's factories put tensors unless they are told.");
  module.def(
      "get_default_device", [] { return default_device().value_or(Device()); },
      "Where this thread's factories put tensors unless they are told.");
  nb::borrow<nb::class_<Device>>(nb::type<Device>())
      .def("__enter__",
           [](Device self) {
             entered_devices.push_back(self);
             return self;
           })
      .def("__exit__", [](Device self, const nb::args& /*exception*/) {
        PLAIT_CHECK(!entered_devices.empty(), "device: this thread has not entered '{}'", self);
        entered_devices.pop_back();
      });
}

void bind_autocast(nb::module_& module) {
  nb::class_<AutocastState>(module, "_AutocastState")
      .def_rw("cache_enabled", &AutocastState::cache_enabled)
      .def(
          "is_enabled",
          [](const AutocastState& self, Device device) {
            return device.is_cpu() ? self.enabled : self.accelerator == device.type();
          },
          "device"_a)
      .def(
          "dtype_on",
          [](const AutocastState& self, Device device) {
            return device.is_cpu() ? self.dtype : self.accelerator_dtype;
          },
          "device"_a);
  module.def(
      "_set_autocast",
      [](Device device, DType half, bool enabled) { set_autocast(device.type(), half, enabled); },
      "device"_a, "half"_a, "enabled"_a);
  module.def("_autocast_state", autocast_state);
  module.def("_set_autocast_state", set_autocast_state, "state"_a);
  module.def("clear_autocast_cache", clear_autocast_cache, "Drops the casts that autocast keeps.");
  module.def("_unscale_gradients", unscale_gradients, "grads"_a, "inverse_scale"_a);
}

}  // namespace

std::optional<Device> default_device() {
  return entered_devices.empty() ? chosen_device : entered_devices.back();
}

void bind_modes(Binder& binder) {
  nb::module_& module = binder.module;
  bind_default_device(module);
  bind_autocast(module);
  module.def("is_inference_mode_enabled", is_inference_mode_enabled,
             "Whether this thread is inside `inference_mode`.");
  module.def("_set_inference_mode", set_inference_mode, "mode"_a);
  module.def(
      "is_anomaly_enabled", [] { return autograd::anomaly_detection().enabled; },
      "Whether anomaly detection is on.");
  module.def(
      "is_anomaly_check_nan_enabled", [] { return autograd::anomaly_detection().check_nan; },
      "Whether anomaly detection looks for NaN in gradients.");
  module.def(
      "set_anomaly_enabled",
      [](bool enabled, bool check_nan) {
        autograd::set_anomaly_detection({enabled, check_nan});
      },
      "enabled"_a, "check_nan"_a = true, "Switches `autograd.detect_anomaly` on or off.");
  module.def("_is_in_partial_pass", autograd::is_in_partial_pass);
}

}  // namespace plait::python
