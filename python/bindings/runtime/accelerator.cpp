// Devices other than the CPU. plait/_devices builds the public modules from these.

#include "plait/accelerator.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/tuple.h>

#include "binder.h"
#include "devices/plugin_kind.h"

namespace plait::python {
namespace {

void bind_streams(nb::module_& module) {
  nb::class_<Event>(module, "_DeviceEvent")
      .def(Method("__init__(self, is_timed)", constructor<Event, bool>()))
      .def(Method("record(self, stream)", &Event::record))
      .def(Method("is_done(self)", &Event::is_done))
      .def(Method("synchronize(self)", &Event::synchronize))
      .def(Method("milliseconds_until(self, end)", &Event::milliseconds_until));
  nb::class_<Stream>(module, "_Stream")
      .def(Method("make(device)", &Stream::make))
      .def(Method("default_of(device)", &Stream::default_of))
      .def(Method("current(device)", &Stream::current))
      .def(Property("place", &Stream::device))
      .def(Property("id", &Stream::id))
      .def(Property("handle", &Stream::handle))
      .def(Method("make_current(self)", &Stream::make_current))
      .def(Method("is_done(self)", &Stream::is_done))
      .def(Method("synchronize(self)", &Stream::synchronize))
      .def(Method("wait(self, event)", nb::overload_cast<const Event&>(&Stream::wait, nb::const_)));
}

void bind_descriptions(nb::module_& module) {
  using plugin::Properties;
  using plugin::Settings;
  nb::class_<Properties>(module, "_DeviceProperties", "What a device tells about itself.")
      .def(Property("name", &Properties::name))
      .def(Property("total_memory", &Properties::total_memory))
      .def(Property("multi_processor_count", &Properties::processors))
      .def(Property("major", &Properties::major))
      .def(Property("minor", &Properties::minor))
      .def(Method("__repr__(self)", [](const Properties& self) {
        return fmt::format(
            "DeviceProperties(name='{}', major={}, minor={}, total_memory={}MB, "
            "multi_processor_count={})",
            self.name, self.major, self.minor, self.total_memory >> 20, self.processors);
      }));
  def(module, "_device_properties(device)", device_properties);
  nb::class_<Settings>(module, "_AcceleratorSettings")
      .def(Property::settable("tf32_products", &Settings::tf32_products))
      .def(Property::settable("tf32_convolutions", &Settings::tf32_convolutions))
      .def(Property::settable("library_convolutions", &Settings::library_convolutions));
  def(module, "_accelerator_settings()", accelerator_settings);
  def(module, "_set_accelerator_settings(settings)", set_accelerator_settings);
}

void bind_kinds(nb::module_& module) {
  def(module, "_load_device(path)", [](const nb::bytes& path) {
    return Device(load_device({path.c_str(), path.size()}));
  });
  def(module, "alias_device(name, target?)", alias_device,
      "Makes a type of device, such as 'cuda', stand for another; None undoes that.");
  def(module, "_device_kinds()", [] {
    std::vector<std::tuple<std::string_view, std::string_view, nb::bytes>> kinds;
    for (devices::PluginKind* kind : devices::plugin_kinds()) {
      kinds.emplace_back(kind->name(), Device(resolve_alias(kind->type())).type_name(),
                         nb::bytes(kind->path().c_str()));
    }
    return kinds;
  });
  def(module, "_device_count(device)", [](Device device) { return device_count(device.type()); });
  def(module, "_opened_devices(device)", [](Device device) {
    std::vector<Device> opened;
    for (const Backend* backend : devices::plugin_kind(device.type()).opened()) {
      opened.push_back(backend->device());
    }
    return opened;
  });
  def(module, "_library_version(device, library)", [](Device device, std::string_view library) {
    return devices::plugin_kind(device.type()).version_of(library);
  });
  def(module, "_current_accelerator()",
      [] { return std::optional<Device>(current_accelerator()); });
  def(module, "_current_device(device)",
      [](Device device) { return current_device(device.type()); });
  def(module, "_set_current_device(device)", set_current_device);
}

}  // namespace

void bind_accelerator(Binder& binder) {
  nb::module_& module = binder.module;
  bind_streams(module);
  bind_descriptions(module);
  bind_kinds(module);
  def(module, "_synchronize(device)", synchronize);
  def(module, "_free_memory(device)", free_memory);
  def(module, "_set_memory_fraction(fraction, device)", set_memory_fraction);

  def(module, "_cpu_fallback()", [] { return static_cast<int>(get_cpu_fallback()); });
  def(module, "_set_cpu_fallback(policy)",
      [](int policy) { set_cpu_fallback(static_cast<CpuFallback>(policy)); });
  def(module, "cpu_fallbacks()", cpu_fallbacks,
      "How often each kernel has run on the CPU, because a device lacks it.");
  def(module, "reset_cpu_fallbacks()", reset_cpu_fallbacks,
      "Starts the counts of `cpu_fallbacks`, and the warnings, again.");

  binder.method(
      "pin_memory(self, device=None)",
      [](const Tensor& self, const OptionalDevice& device) {
        return pin_memory(self, device ? std::optional(device->get()) : std::nullopt);
      },
      "A copy in host memory that an accelerator can copy in the background.");
  binder.method("is_pinned(self)", is_pinned, "Whether the memory came from `pin_memory`.");
  binder.method(
      "record_stream(self, stream)", [](const Tensor& /*self*/, nb::handle /*stream*/) {},
      "Is never needed: plait itself notes each stream that uses a tensor.");
}

}  // namespace plait::python
