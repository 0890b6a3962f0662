#include "backends/cpu/runtime/scratch.h"

#include <utility>

#include "backends/cpu/runtime/allocator.h"

namespace plait::cpu {

Scratch::Scratch(int64_t bytes) : allocation_(allocator().allocate(bytes)) {}

Scratch::Scratch(Scratch&& other) noexcept : allocation_(std::exchange(other.allocation_, {})) {}

Scratch& Scratch::operator=(Scratch&& other) noexcept {
  std::swap(allocation_, other.allocation_);
  return *this;
}

Scratch::~Scratch() { allocator().deallocate(allocation_); }

}  // namespace plait::cpu
