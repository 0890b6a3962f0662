#include "plait/tiled.h"

#include "binder.h"
#include "held_object.h"

namespace plait::python {

void bind_tiled(Binder& binder) {
  const auto plan =
      +[](nb::handle function, const Tensors& examples, int64_t memory, Device device) {
        const auto call = [&](const Tensors& given) {
          return nb::cast<Tensors>(call_back(function, nb::make_tuple(given)));
        };
        return Tiled(call, examples, {memory, device});
      };
  const auto run = [](const Tiled& self, nb::handle read, nb::handle write, nb::handle advance) {
    const auto on_parts = [](nb::handle function) {
      return [function](size_t array, const Dims& start, const Tensor& part) {
        call_back(function, nb::make_tuple(array, start, part));
      };
    };
    self.run({on_parts(read), on_parts(write), [&] { call_back(advance, nb::tuple()); }});
  };
  nb::class_<Tiled>(binder.module, "_Tiled")
      .def(Method("__init__(self, function, examples, memory, device)", constructor(plan)))
      .def(Method("outputs(self)", &Tiled::outputs))
      .def(Method("pass_count(self)", &Tiled::pass_count))
      .def(Method("tile_count(self)", &Tiled::tile_count))
      .def(Method("planned_bytes(self)", &Tiled::planned_bytes))
      .def(Method("relative_work(self)", &Tiled::relative_work))
      .def(Method("run(self, read, write, advance)", run));
}

}  // namespace plait::python
