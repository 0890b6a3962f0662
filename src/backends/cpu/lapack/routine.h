#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

// Calls into OpenBLAS. `T` is float, double or a std::complex of one, and matrices are
// column-major.

namespace plait::cpu::lapack {

template <typename T>
using Real = decltype(std::real(T()));
template <typename T>
inline constexpr bool kIsComplex = !std::is_same_v<T, Real<T>>;

/// The symbol of the routine that has these names, without the type's letter.
template <typename T>
std::string symbol_of(std::string_view if_real, std::string_view if_complex = {}) {
  const bool is_single = std::is_same_v<Real<T>, float>;
  std::string symbol = "scipy_";
  symbol += kIsComplex<T> ? (is_single ? 'c' : 'z') : (is_single ? 's' : 'd');
  symbol += kIsComplex<T> && !if_complex.empty() ? if_complex : if_real;
  return symbol + '_';
}

/// The threads that OpenBLAS was built for, each of which takes one of its buffers.
inline constexpr int64_t kMostCallers = 64;

/// Loads OpenBLAS if need be. Large calls to what it returns use plait's threads.
void* find(const std::string& symbol);

/// A Fortran routine. It takes numbers and letters by value, and passes on their addresses.
class Routine {
 public:
  explicit Routine(void* address = nullptr) : address_(address) {}

  template <typename... Args>
  void operator()(Args... args) const {
    call(narrowed(args)...);
  }

 private:
  template <typename Arg>
  static auto narrowed(Arg value) {
    if constexpr (std::is_same_v<Arg, int64_t>) {
      return static_cast<int32_t>(value);
    } else {
      return value;
    }
  }

  template <typename Arg>
  static const void* address_of(const Arg& value) {
    if constexpr (std::is_pointer_v<Arg>) {
      return value;
    } else {
      return &value;
    }
  }

  template <typename>
  using Address = const void*;

  /// Fortran also wants the length of each string. No routine has over four.
  template <typename... Args>
  void call(const Args&... args) const {
    using Function = void(Address<Args>..., size_t, size_t, size_t, size_t);
    reinterpret_cast<Function*>(address_)(address_of(args)..., 1, 1, 1, 1);
  }

  void* address_;
};

template <typename T>
Routine routine(std::string_view if_real, std::string_view if_complex = {}) {
  return Routine(find(symbol_of<T>(if_real, if_complex)));
}

}  // namespace plait::cpu::lapack
