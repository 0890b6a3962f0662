#include "plait/distributed/spatial.h"

#include <nanobind/stl/pair.h>

#include "binder.h"
#include "core/tracer.h"
#include "distributed/communicate.h"
#include "distributed/spatial/split_array.h"
#include "plait/generator.h"

namespace plait::python {

void bind_spatial(Binder& binder) {
  using namespace distributed;
  nb::module_& module = binder.module;
  nb::class_<Mesh>(module, "_Mesh")
      .def(nb::init<int64_t, const Dims&, const Group&>(), "data"_a, "spatial"_a, "group"_a)
      .def("shape", &Mesh::shape)
      .def("coordinates", &Mesh::coordinates)
      .def("bounds", &Mesh::bounds, "shape"_a)
      .def("split", &Mesh::split, "whole"_a)
      .def("wrap", &Mesh::wrap, "tile"_a, "shape"_a.none())
      .def("gather", &Mesh::gather, "tensor"_a)
      .def("tile", &Mesh::tile, "tensor"_a)
      .def("replicate", nb::overload_cast<const std::vector<Tensor>&>(&Mesh::replicate, nb::const_),
           "tensors"_a);
  module.def("_next_random_stream", [] {
    const TracePause only_looks;
    const RandomStream next = Generator().set_state(default_generator().get_state()).next_stream();
    return std::pair(next.seed, next.counter);
  });
  module.def(
      "_agree_on_random_stream",
      [](const Mesh& mesh, std::pair<uint64_t, uint64_t> used) {
        agree("SpatialParallel",
              "of a model that samples, for which ranks need equal random generators", mesh.group(),
              RandomStream{used.first, used.second});
      },
      "mesh"_a, "stream"_a);
  module.def("_is_split", is_split, "tensor"_a);

  // A compiled function takes and returns tiles, and keeps their tilings beside them.
  nb::class_<Tiling>(module, "_Tiling")
      .def("__eq__",
           [](const Tiling& self, nb::handle other) {
             return nb::isinstance<Tiling>(other) && self == nb::cast<const Tiling&>(other);
           })
      .def("__hash__", [](const Tiling& self) { return self.shape.product(); })
      .def("__repr__", [](const Tiling& self) {
        return fmt::format("{} of {}", to_string(self.own_box()), self.shape);
      });
  module.def(
      "_tile_and_tiling",
      [](const Tensor& tensor) -> std::optional<std::pair<Tensor, Tiling>> {
        const std::optional<Tiling> tiling = tiling_to_rejoin(tensor);
        if (!tiling) return std::nullopt;
        return std::pair(tile_of(tensor), *tiling);
      },
      "tensor"_a);
  module.def(
      "_join_tiles",
      [](const Tensor& tile, const Tiling& tiling) {
        return tensor_of_tiles({tile, tiling});
      },
      "tile"_a, "tiling"_a);
}

}  // namespace plait::python
