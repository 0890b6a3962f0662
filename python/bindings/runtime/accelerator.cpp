// Devices other than the CPU. plait/_devices builds the public modules from these.

#include "plait/accelerator.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>

#include "binder.h"
#include "devices/plugin_kind.h"

namespace plait::python {
namespace {

void bind_streams(nb::module_& module) {
  nb::class_<Event>(module, "_DeviceEvent")
      .def(nb::init<bool>(), "is_timed"_a)
      .def("record", &Event::record, "stream"_a)
      .def("is_done", &Event::is_done)
      .def("synchronize", &Event::synchronize)
      .def("milliseconds_until", &Event::milliseconds_until, "end"_a);
  nb::class_<Stream>(module, "_Stream")
      .def_static("make", &Stream::make, "device"_a)
      .def_static("default_of", &Stream::default_of, "device"_a)
      .def_static("current", &Stream::current, "device"_a)
      .def_prop_ro("place", &Stream::device)
      .def_prop_ro("id", &Stream::id)
      .def_prop_ro("handle", &Stream::handle)
      .def("make_current", &Stream::make_current)
      .def("is_done", &Stream::is_done)
      .def("synchronize", &Stream::synchronize)
      .def("wait", nb::overload_cast<const Event&>(&Stream::wait, nb::const_), "event"_a);
}

void bind_descriptions(nb::module_& module) {
  using plugin::Properties;
  using plugin::Settings;
  nb::class_<Properties>(module, "_DeviceProperties", "What a device tells about itself.")
      .def_ro("name", &Properties::name)
      .def_ro("total_memory", &Properties::total_memory)
      .def_ro("multi_processor_count", &Properties::processors)
      .def_ro("major", &Properties::major)
      .def_ro("minor", &Properties::minor)
      .def("__repr__", [](const Properties& self) {
        return fmt::format(
            "DeviceProperties(name='{}', major={}, minor={}, total_memory={}MB, "
            "multi_processor_count={})",
            self.name, self.major, self.minor, self.total_memory >> 20, self.processors);
      });
  module.def("_device_properties", device_properties, "device"_a);
  nb::class_<Settings>(module, "_AcceleratorSettings")
      .def_rw("tf32_products", &Settings::tf32_products)
      .def_rw("tf32_convolutions", &Settings::tf32_convolutions)
      .def_rw("library_convolutions", &Settings::library_convolutions);
  module.def("_accelerator_settings", accelerator_settings);
  module.def("_set_accelerator_settings", set_accelerator_settings, "settings"_a);
}

void bind_kinds(nb::module_& module) {
  module.def(
      "_load_device",
      [](const nb::bytes& path) {
        return Device(load_device({path.c_str(), path.size()}));
      },
      "path"_a);
  module.def("alias_device", alias_device, "name"_a, "target"_a.none(),
             "Makes a type of device, such as 'cuda', stand for another; None undoes that.");
  module.def("_device_kinds", [] {
    std::vector<std::tuple<std::string_view, std::string_view, nb::bytes>> kinds;
    for (devices::PluginKind* kind : devices::plugin_kinds()) {
      kinds.emplace_back(kind->name(), Device(resolve_alias(kind->type())).type_name(),
                         nb::bytes(kind->path().c_str()));
    }
    return kinds;
  });
  module.def(
      "_device_count", [](Device device) { return device_count(device.type()); }, "device"_a);
  module.def(
      "_opened_devices",
      [](Device device) {
        std::vector<Device> opened;
        for (const Backend* backend : devices::plugin_kind(device.type()).opened()) {
          opened.push_back(backend->device());
        }
        return opened;
      },
      "device"_a);
  module.def(
      "_library_version",
      [](Device device, std::string_view library) {
        return devices::plugin_kind(device.type()).version_of(library);
      },
      "device"_a, "library"_a);
  module.def("_current_accelerator", [] { return std::optional<Device>(current_accelerator()); });
  module.def(
      "_current_device", [](Device device) { return current_device(device.type()); }, "device"_a);
  module.def("_set_current_device", set_current_device, "device"_a);
}

}  // namespace

void bind_accelerator(Binder& binder) {
  nb::module_& module = binder.module;
  bind_streams(module);
  bind_descriptions(module);
  bind_kinds(module);
  module.def("_synchronize", synchronize, "device"_a);
  module.def("_free_memory", free_memory, "device"_a);
  module.def("_set_memory_fraction", set_memory_fraction, "fraction"_a, "device"_a);

  module.def("_cpu_fallback", [] { return static_cast<int>(get_cpu_fallback()); });
  module.def(
      "_set_cpu_fallback", [](int policy) { set_cpu_fallback(static_cast<CpuFallback>(policy)); },
      "policy"_a);
  module.def("cpu_fallbacks", cpu_fallbacks,
             "How often each kernel has run on the CPU, because a device lacks it.");
  module.def("reset_cpu_fallbacks", reset_cpu_fallbacks,
             "Starts the counts of `cpu_fallbacks`, and the warnings, again.");

  binder.tensor
      .def(
          "pin_memory",
          [](const Tensor& self, const OptionalDevice& device) {
            return pin_memory(self, device ? std::optional(device->get()) : std::nullopt);
          },
          "device"_a = nb::none(),
          "A copy in host memory that an accelerator can copy in the background.")
      .def("is_pinned", is_pinned, "Whether the memory came from `pin_memory`.")
      .def(
          "record_stream", [](const Tensor& /*self*/, nb::handle /*stream*/) {}, "stream"_a,
          "Is never needed: plait itself notes each stream that uses a tensor.");
}

}  // namespace plait::python
