#pragma once

#include <cstdint>

#include "core/backend.h"

namespace plait::cpu {

/// Uninitialized, 64-byte aligned working memory from the caching allocator.
class Scratch {
 public:
  Scratch() = default;
  explicit Scratch(int64_t bytes);
  Scratch(Scratch&& other) noexcept;
  Scratch& operator=(Scratch&& other) noexcept;
  ~Scratch();

  template <typename T = void>
  T* data() const {
    return static_cast<T*>(allocation_.buffer);
  }

 private:
  Allocation allocation_;
};

}  // namespace plait::cpu
