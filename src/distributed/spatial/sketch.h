#pragma once

#include <cstdint>
#include <vector>

#include "core/tensor_view.h"

namespace plait::distributed {

/// Spreads the bits of both over the result.
constexpr uint64_t mixed(uint64_t hash, uint64_t value) {
  hash = (hash ^ (hash >> 31)) * 0x9e3779b97f4a7c15 + value + 1;
  hash = (hash ^ (hash >> 32)) * 0xd6e8feb86659fd93;
  return hash ^ (hash >> 32);
}

/// A few numbers by which ranks compare many. Every element counts, and strides do not. Unlike a
/// hash, it moves only a little if the values are rounded differently.
struct Sketch {
  /// A hash of integers, and of which elements are NaN or infinite.
  uint64_t exact = 0;
  /// Of the finite elements, each with a factor of about ±1 that depends on its position.
  double sum = 0;
  double squares = 0;
};

/// One for each block of the host's `values`, row-major. Each size of `block` is a power of two, or
/// covers its dimension.
std::vector<Sketch> sketch_blocks(const TensorView& values, const Dims& block);

}  // namespace plait::distributed
