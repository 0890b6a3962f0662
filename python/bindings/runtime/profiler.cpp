#include "plait/profiler.h"

#include "binder.h"

namespace plait::python {
namespace {

using profiler::Average;
using profiler::Event;

struct SectionObject {
  std::unique_ptr<profiler::Section> section;
};

}  // namespace

void bind_profiler(Binder& binder) {
  nb::module_& module = binder.module;
  nb::class_<Event>(
      module, "_Event",
      "One kernel, one run of a graph, or one `record_function`. Times are in microseconds.")
      .def_ro("name", &Event::name)
      .def_ro("key", &Event::name)
      .def_ro("category", &Event::category)
      .def_ro("input_shapes", &Event::input_shapes)
      .def_ro("start", &Event::begin)
      .def_ro("cpu_time_total", &Event::duration)
      .def_ro("self_cpu_time_total", &Event::self_duration)
      .def_ro("thread", &Event::thread);
  nb::class_<Average>(module, "_Average",
                      "The events of one name together. Times are in microseconds.")
      .def_ro("key", &Average::name)
      .def_ro("input_shapes", &Average::input_shapes)
      .def_ro("count", &Average::count)
      .def_ro("cpu_time_total", &Average::duration)
      .def_ro("self_cpu_time_total", &Average::self_duration)
      .def_prop_ro("cpu_time", [](const Average& self) {
        return self.duration / static_cast<double>(self.count);
      });
  nb::class_<SectionObject>(module, "_Section")
      .def(
          "__init__",
          [](SectionObject* self, const std::string& name) {
            new (self) SectionObject{std::make_unique<profiler::Section>(name)};
          },
          "name"_a)
      .def("close", [](SectionObject& self) { self.section.reset(); });
  module.def("_start_profiler", profiler::start);
  module.def("_stop_profiler", profiler::stop);
  module.def("_profile_averages", profiler::averages, "events"_a, "by_input_shapes"_a);
  module.def("_profile_table", profiler::table, "rows"_a, "row_limit"_a);
  module.def(
      "_export_chrome_trace",
      [](const std::vector<Event>& events, const nb::bytes& path) {
        profiler::export_chrome_trace(events, {path.c_str(), path.size()});
      },
      "events"_a, "path"_a);
}

}  // namespace plait::python
