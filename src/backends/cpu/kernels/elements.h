#pragma once

// For kernels that read each dtype as it is stored, since a staged copy of a narrow one would be
// several times the size of the tensor.

#include <cstdint>
#include <type_traits>

#include "core/dispatch.h"

namespace plait::cpu {

/// A stored bool. Other libraries may spell true as any byte but zero.
struct Truth {
  uint8_t byte;

  explicit operator int32_t() const { return byte != 0 ? 1 : 0; }
};

template <typename T>
inline constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

/// A type of at least 32 bits that holds every value of `T`.
template <typename T>
using Wide = std::conditional_t<kIsHalf<T>, float, std::conditional_t<sizeof(T) < 4, int32_t, T>>;

template <typename T>
Wide<T> wide(T element) {
  return static_cast<Wide<T>>(element);
}

/// Like `dispatch`, with `Truth` for bool.
template <typename Body>
void dispatch_stored(DType dtype, const Body& body) {
  dispatch(dtype, [&]<typename T>() {
    body.template operator()<std::conditional_t<std::is_same_v<T, bool>, Truth, T>>();
  });
}

}  // namespace plait::cpu
