#include "binder.h"
#include "core/backend.h"
#include "ops/random/twister.h"

namespace plait::python {
namespace {

/// As in PyTorch, it takes whatever `int()` does, and a negative seed wraps around.
uint64_t load_seed(nb::handle object) {
  const nb::int_ seed(object);
  uint64_t unsigned_seed = 0;
  if (nb::try_cast(seed, unsigned_seed)) return unsigned_seed;
  int64_t signed_seed = 0;
  PLAIT_CHECK_AS(ValueError, nb::try_cast(seed, signed_seed),
                 "manual_seed: expected a seed in [-2**63, 2**64), but got {}",
                 nb::str(seed).c_str());
  return static_cast<uint64_t>(signed_seed);
}

/// One kind of generator serves every device, provided that there is such a device.
Generator make_generator(const OptionalDevice& device) {
  if (device) backend_of(device->get());
  return {};
}

Generator restored(const Tensor& state) { return Generator().set_state(state); }

// A pointer gives Python the same object again.
const Generator* reseed(const Generator& self, nb::handle seed) {
  return &self.manual_seed(load_seed(seed));
}
const Generator* set_state(const Generator& self, const Tensor& state) {
  return &self.set_state(state);
}

}  // namespace

void bind_generator(Binder& binder) {
  nb::module_& module = binder.module;
  nb::class_<Generator>(module, "Generator", "A seeded source of random numbers.")
      .def(Method("__init__(self, device=None)", constructor(make_generator)))
      .def(Property("device", [](const Generator& /*self*/) { return Device(); }))
      .def(Method("manual_seed(self, seed: int)", reseed,
                  "Starts the sequence that belongs to `seed`, and returns this generator."))
      .def(Method("seed(self)", &Generator::seed,
                  "Starts from an unpredictable seed, and returns it."))
      .def(Method("initial_seed(self)", &Generator::initial_seed,
                  "The seed of the current sequence."))
      .def(Method("get_state(self)", &Generator::get_state,
                  "The position in the sequence, as a uint8 tensor."))
      .def(Method("set_state(self, new_state)", set_state,
                  "Returns to a state from `get_state`, and returns this generator."))
      .def(Method("__getstate__(self)", &Generator::get_state))
      .def(Method("__setstate__(self, state, /)", constructor(restored)));

  static const Generator& shared = default_generator();
  module.attr("default_generator") = nb::cast(&shared, nb::rv_policy::reference);
  def(
      module, "manual_seed(seed: int)",
      [](nb::handle seed) { return &manual_seed(load_seed(seed)); },
      "Seeds the default generator, and returns it.");
  def(
      module, "seed()", [] { return shared.seed(); },
      "Gives the default generator an unpredictable seed, and returns the seed.");
  def(
      module, "initial_seed()", [] { return shared.initial_seed(); },
      "The default generator's seed.");
  def(
      module, "get_rng_state()", [] { return shared.get_state(); },
      "The default generator's state, as a uint8 tensor.");
  def(
      module, "set_rng_state(new_state)", [](const Tensor& state) { shared.set_state(state); },
      "Returns the default generator to a state from `get_rng_state`.");
  def(module, "_twister_permutation(n, seed: int, skipped)",
      [](int64_t n, nb::handle seed, int64_t skipped) {
        return twister_permutation(n, load_seed(seed), skipped);
      });
}

}  // namespace plait::python
