#pragma once

#include <cstdint>
#include <memory>

#include "plait/tensor.h"

namespace plait {

struct RandomStream;

/// A source of random numbers: a seed, and a count of the tensors drawn since it was set. An
/// element's value depends only on those two and its row-major position.
///
/// Copying a Generator copies the handle, as for a Tensor. Any thread may use it.
class Generator {
 public:
  /// Every new generator starts from the same seed.
  Generator();
  explicit Generator(uint64_t seed);

  /// Starts the sequence that belongs to `seed`.
  const Generator& manual_seed(uint64_t seed) const;
  /// Starts from a seed that the operating system supplies, and returns it.
  uint64_t seed() const;
  uint64_t initial_seed() const;

  /// The seed and the count as 16 bytes, each little-endian, in a uint8 CPU tensor.
  Tensor get_state() const;
  const Generator& set_state(const Tensor& state) const;

  /// Whether both handles name one generator.
  bool is_same(const Generator& other) const { return state_ == other.state_; }

  /// For plait's own use. Reserves the numbers for one tensor.
  RandomStream next_stream() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// What samplers use unless they are given another. Its seed differs from run to run.
const Generator& default_generator();

/// Seeds the default generator, and returns it.
const Generator& manual_seed(uint64_t seed);

}  // namespace plait
