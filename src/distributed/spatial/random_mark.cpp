#include "distributed/spatial/random_mark.h"

#include "core/tracer.h"
#include "distributed/communicate.h"
#include "graph/recorder.h"
#include "plait/generator.h"

namespace plait::distributed {
namespace {

std::span<const graph::Draw> dry_draws() {
  const auto* recorder = dynamic_cast<const graph::Recorder*>(active_tracer());
  if (recorder == nullptr || !recorder->is_dry()) return {};
  return recorder->draws();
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

RandomMark random_mark() {
  const size_t draws = dry_draws().size();
  const TracePause only_looks;
  const RandomStream next = Generator().set_state(default_generator().get_state()).next_stream();
  return {next.seed, next.counter, draws};
}

void agree_on_draws_since(const Mesh& mesh, const RandomMark& mark) {
  const std::optional<RandomStream> stream = stream_since(mark);
  if (!stream) return;
  agree("SpatialParallel", "of a model that samples, for which ranks need equal random generators",
        mesh.group(), stream);
}

}  // namespace plait::distributed
