#include "plait/distributed/spatial.h"

#include <nanobind/stl/tuple.h>

#include "binder.h"
#include "distributed/spatial/random_mark.h"
#include "distributed/spatial/rank_local.h"
#include "distributed/spatial/split_array.h"

namespace plait::python {

void bind_spatial(Binder& binder) {
  using namespace distributed;
  nb::module_& module = binder.module;
  nb::class_<Mesh>(module, "_Mesh")
      .def(Method("__init__(self, data, spatial, group)",
                  constructor<Mesh, int64_t, const Dims&, const Group&>()))
      .def(Method("shape(self)", &Mesh::shape))
      .def(Method("coordinates(self)", &Mesh::coordinates))
      .def(Method("bounds(self, shape)", &Mesh::bounds))
      .def(Method("split(self, whole)", &Mesh::split))
      .def(Method("wrap(self, tile, shape?)", &Mesh::wrap))
      .def(Method("gather(self, tensor)", &Mesh::gather))
      .def(Method("tile(self, tensor)", &Mesh::tile))
      .def(Method("share(self, weight, split)", &Mesh::share))
      .def(Method("replicate(self, tensors)",
                  nb::overload_cast<const std::vector<Tensor>&>(&Mesh::replicate, nb::const_)));
  struct OpenScope {
    explicit OpenScope(const std::vector<Tensor>& models) : scope(std::in_place, models) {}
    std::optional<SplitLike> scope;
  };
  nb::class_<OpenScope>(module, "_SplitLike")
      .def(Method("__init__(self, models)", constructor<OpenScope, const std::vector<Tensor>&>()))
      .def(Method("close(self)", [](OpenScope& self) { self.scope.reset(); }));
  def(module, "_random_mark()", random_mark);
  def(module, "_agree_on_draws_since(mesh, mark)", agree_on_draws_since);
  def(module, "_is_split(tensor)", is_split);
  def(module, "_is_split_incidentally(tensor)", is_split_incidentally);
  // As a number, which is 0 for an ordinary tensor.
  def(module, "_locality(tensor)",
      [](const Tensor& tensor) { return static_cast<int>(locality_of(tensor)); });
  def(module, "_set_locality(tensor, locality)", [](const Tensor& tensor, int locality) {
    set_locality(tensor, static_cast<Locality>(locality));
  });

  // A compiled function takes and returns tiles, and keeps their frames beside them.
  using Frame = Parts::Frame;
  nb::class_<Frame>(module, "_Frame")
      .def(Method("__eq__(self, other)",
                  [](const Frame& self, nb::handle other) {
                    return nb::isinstance<Frame>(other) &&
                           self.tiling == nb::cast<const Frame&>(other).tiling;
                  }))
      .def(Method("__hash__(self)", [](const Frame& self) { return self.tiling.shape.product(); }))
      .def(Method("__repr__(self)", [](const Frame& self) {
        return fmt::format("{} of {}", self.tiling.own_shape(), self.tiling.shape);
      }));
  def(module, "_take_apart(tensor)",
      [](const Tensor& tensor) -> std::optional<std::tuple<Tensor, Tensor, Frame>> {
        const std::optional<Parts> parts = take_apart(tensor);
        if (!parts) return std::nullopt;
        return std::tuple(parts->tile, parts->lineage, parts->frame);
      });
  def(module, "_put_together(tile, lineage?, frame)",
      [](const Tensor& tile, const Tensor& lineage, const Frame& frame) {
        return put_together({tile, lineage, frame});
      });
}

}  // namespace plait::python
