#include "plait/distributed/spatial.h"

#include <nanobind/stl/tuple.h>

#include "binder.h"
#include "core/tracer.h"
#include "distributed/communicate.h"
#include "distributed/spatial/rank_local.h"
#include "distributed/spatial/split_array.h"
#include "graph/recorder.h"
#include "plait/generator.h"

namespace plait::python {
namespace {

/// The default generator's next stream, and how many draws `plait.trace` has seen. That leaves the
/// generator alone.
using RandomMark = std::tuple<uint64_t, uint64_t, size_t>;

std::span<const graph::Draw> dry_draws() {
  const auto* recorder = dynamic_cast<const graph::Recorder*>(active_tracer());
  if (recorder == nullptr || !recorder->is_dry()) return {};
  return recorder->draws();
}

RandomMark random_mark() {
  const size_t draws = dry_draws().size();
  const TracePause only_looks;
  const RandomStream next = Generator().set_state(default_generator().get_state()).next_stream();
  return {next.seed, next.counter, draws};
}

/// The first that the default generator has given since the mark.
std::optional<RandomStream> stream_since(const RandomMark& mark) {
  const auto [seed, counter, draws] = mark;
  for (const graph::Draw& draw : dry_draws().subspan(draws)) {
    if (draw.generator.is_same(default_generator())) return draw.stream;
  }
  const auto [seed_now, counter_now, draws_now] = random_mark();
  if (seed == seed_now && counter == counter_now) return std::nullopt;
  return RandomStream{seed, counter};
}

}  // namespace

void bind_spatial(Binder& binder) {
  using namespace distributed;
  nb::module_& module = binder.module;
  nb::class_<Mesh>(module, "_Mesh")
      .def(Method("__init__(self, data, spatial, group)", constructor<Mesh, int64_t, const Dims&, const Group&>()))
      .def(Method("shape(self)", &Mesh::shape))
      .def(Method("coordinates(self)", &Mesh::coordinates))
      .def(Method("bounds(self, shape)", &Mesh::bounds))
      .def(Method("split(self, whole)", &Mesh::split))
      .def(Method("wrap(self, tile, shape?)", &Mesh::wrap))
      .def(Method("gather(self, tensor)", &Mesh::gather))
      .def(Method("tile(self, tensor)", &Mesh::tile))
      .def(Method("share(self, weight, split)", &Mesh::share))
      .def(Method("replicate(self, tensors)", nb::overload_cast<const std::vector<Tensor>&>(&Mesh::replicate, nb::const_)));
  def(module, "_random_mark()", random_mark);
  def(module, "_agree_on_draws_since(mesh, mark)", [](const Mesh& mesh, const RandomMark& mark) {
        const std::optional<RandomStream> stream = stream_since(mark);
        if (!stream) return;
        agree("SpatialParallel",
              "of a model that samples, for which ranks need equal random generators", mesh.group(),
              stream);
      });
  def(module, "_is_split(tensor)", is_split);
  // As a number, which is 0 for an ordinary tensor.
  def(module, "_locality(tensor)", [](const Tensor& tensor) { return static_cast<int>(locality_of(tensor)); });
  def(module, "_set_locality(tensor, locality)", [](const Tensor& tensor, int locality) {
        set_locality(tensor, static_cast<Locality>(locality));
      });

  // A compiled function takes and returns tiles, and keeps their frames beside them.
  using Frame = Parts::Frame;
  nb::class_<Frame>(module, "_Frame")
      .def(Method("__eq__(self, other)", [](const Frame& self, nb::handle other) {
             return nb::isinstance<Frame>(other) &&
                    self.tiling == nb::cast<const Frame&>(other).tiling;
           }))
      .def(Method("__hash__(self)", [](const Frame& self) { return self.tiling.shape.product(); }))
      .def(Method("__repr__(self)", [](const Frame& self) {
        return fmt::format("{} of {}", to_string(self.tiling.own_box()), self.tiling.shape);
      }));
  def(module, "_take_apart(tensor)", [](const Tensor& tensor) -> std::optional<std::tuple<Tensor, Tensor, Frame>> {
        const std::optional<Parts> parts = take_apart(tensor);
        if (!parts) return std::nullopt;
        return std::tuple(parts->tile, parts->lineage, parts->frame);
      });
  def(module, "_put_together(tile, lineage?, frame)", [](const Tensor& tile, const Tensor& lineage, const Frame& frame) {
        return put_together({tile, lineage, frame});
      });
}

}  // namespace plait::python
