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
      .def(Property("name", &Event::name))
      .def(Property("key", &Event::name))
      .def(Property("category", &Event::category))
      .def(Property("input_shapes", &Event::input_shapes))
      .def(Property("start", &Event::begin))
      .def(Property("cpu_time_total", &Event::duration))
      .def(Property("self_cpu_time_total", &Event::self_duration))
      .def(Property("thread", &Event::thread));
  nb::class_<Average>(module, "_Average",
                      "The events of one name together. Times are in microseconds.")
      .def(Property("key", &Average::name))
      .def(Property("input_shapes", &Average::input_shapes))
      .def(Property("count", &Average::count))
      .def(Property("cpu_time_total", &Average::duration))
      .def(Property("self_cpu_time_total", &Average::self_duration))
      .def(Property("cpu_time", [](const Average& self) {
        return self.duration / static_cast<double>(self.count);
      }));
  nb::class_<SectionObject>(module, "_Section")
      .def(Method("__init__(self, name)", constructor(+[](const std::string& name) {
                    return SectionObject{std::make_unique<profiler::Section>(name)};
                  })))
      .def(Method("close(self)", [](SectionObject& self) { self.section.reset(); }));
  def(module, "_start_profiler()", profiler::start);
  def(module, "_stop_profiler()", profiler::stop);
  def(module, "_profile_averages(events, by_input_shapes)", profiler::averages);
  def(module, "_profile_table(rows, row_limit)", profiler::table);
  def(module, "_export_chrome_trace(events, path)",
      [](const std::vector<Event>& events, const nb::bytes& path) {
        profiler::export_chrome_trace(events, {path.c_str(), path.size()});
      });
}

}  // namespace plait::python
