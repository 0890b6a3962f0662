#pragma once

// The widest vectors that this copy of the library is compiled for. They are the compiler's own and
// not Highway's, as DUCC needs a type with arithmetic operators and a size.

namespace plait::cpu::ducc {

#if defined(__AVX512F__)
inline constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
inline constexpr int kVectorBytes = 32;
#else
inline constexpr int kVectorBytes = 16;
#endif

template <typename T>
struct VectorOf {
  using Type [[gnu::vector_size(kVectorBytes)]] = T;
};
template <typename T>
using Vector = typename VectorOf<T>::Type;

template <typename T>
inline constexpr int kLanes = kVectorBytes / sizeof(T);

}  // namespace plait::cpu::ducc
