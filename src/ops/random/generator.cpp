#include "plait/generator.h"

#include <array>
#include <bit>
#include <cstring>
#include <mutex>
#include <random>

#include "core/check.h"
#include "core/tracer.h"
#include "ops/attributes/random.h"
#include "ops/random/draw_log.h"
#include "plait/ops/creation.h"

namespace plait {
namespace {

constexpr uint64_t kStartingSeed = 67280421310721;  // the one that PyTorch reports
constexpr int64_t kStateBytes = sizeof(RandomStream);
static_assert(kStateBytes == 16 && std::endian::native == std::endian::little);

/// It has 63 bits, so that it fits the integers of tensors and checkpoints.
uint64_t system_seed() {
  std::random_device device;
  return std::uniform_int_distribution<int64_t>()(device);
}

}  // namespace

struct Generator::State {
  std::mutex mutex;
  RandomStream next;

  RandomStream load() {
    const std::scoped_lock lock(mutex);
    return next;
  }
  void store(RandomStream stream) {
    const std::scoped_lock lock(mutex);
    next = stream;
  }
};

Generator::Generator() : Generator(kStartingSeed) {}

Generator::Generator(uint64_t seed) : state_(std::make_shared<State>()) { manual_seed(seed); }

const Generator& Generator::manual_seed(uint64_t seed) const {
  interrupt_trace("makes or seeds a random generator");
  state_->store({.seed = seed});
  return *this;
}

uint64_t Generator::seed() const {
  const uint64_t seed = system_seed();
  manual_seed(seed);
  return seed;
}

uint64_t Generator::initial_seed() const { return state_->load().seed; }

Tensor Generator::get_state() const {
  interrupt_trace("reads a random generator's state");
  const RandomStream stream = state_->load();
  Tensor state = empty({kStateBytes}, {.dtype = DType::UInt8, .device = Device()});
  std::memcpy(state.data_ptr_briefly(), &stream, kStateBytes);
  return state;
}

const Generator& Generator::set_state(const Tensor& state) const {
  PLAIT_CHECK_AS(TypeError, state.dtype() == DType::UInt8 && state.device().is_cpu(),
                 "set_state: expected a uint8 tensor on cpu, but got {} on {}", state.dtype(),
                 state.device());
  PLAIT_CHECK(state.shape() == Dims{kStateBytes},
              "set_state: expected a state of shape [{}] from get_state, but got {}", kStateBytes,
              state.shape());
  interrupt_trace("sets a random generator's state");
  std::array<uint64_t, 2> words{};
  std::memcpy(words.data(), state.contiguous().data_ptr_briefly(), kStateBytes);
  state_->store({.seed = words[0], .counter = words[1]});
  return *this;
}

RandomStream Generator::next_stream() const {
  if (Tracer* tracer = active_tracer()) return DrawLog::noted(tracer->draw(*this));
  const std::scoped_lock lock(state_->mutex);
  return DrawLog::noted({.seed = state_->next.seed, .counter = state_->next.counter++});
}

const Generator& default_generator() {
  // Never destroyed, since other threads may still draw from it while the process exits.
  static const auto* const generator = [] {
    const TracePause made_once;
    return new Generator(system_seed());
  }();
  return *generator;
}

const Generator& manual_seed(uint64_t seed) { return default_generator().manual_seed(seed); }

}  // namespace plait
