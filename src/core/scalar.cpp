#include "plait/scalar.h"

#include <cmath>
#include <limits>

#include "core/check.h"
#include "core/dispatch.h"

namespace plait {

bool Scalar::fits(DType dtype) const {
  dtype = real_dtype(dtype);
  if (dtype == DType::Bool || dtype == DType::Float64) return true;
  const auto real = as<double>();
  if (plait::is_floating_point(dtype)) {
    if (!std::isfinite(real)) return true;
    if (is_float8(dtype)) return std::abs(real) <= (dtype == DType::Float8E5M2 ? 57344 : 448);
    return std::abs(real) <=
           (dtype == DType::Float16 ? 65504.0 : std::numeric_limits<float>::max());
  }
  return dispatch(dtype, [&]<typename T>() {
    if constexpr (std::is_integral_v<T>) {
      using Limits = std::numeric_limits<T>;
      if (is_floating_point()) {
        return real >= Limits::min() && real < std::ldexp(1.0, Limits::digits);
      }
      if constexpr (std::is_same_v<T, uint64_t>) {
        return true;
      } else {
        // As in PyTorch, a negative integer may wrap around into an unsigned type.
        const int64_t lowest = Limits::is_signed ? int64_t{Limits::min()} : -int64_t{Limits::max()};
        return dtype_ != DType::UInt64 && integer_ >= lowest && integer_ <= int64_t{Limits::max()};
      }
    }
    return true;
  });
}

std::string to_string(Scalar scalar) {
  if (scalar.dtype() == DType::Bool) return scalar.as<bool>() ? "True" : "False";
  if (scalar.is_floating_point()) return fmt::format("{}", scalar.as<double>());
  if (scalar.dtype() == DType::UInt64) return std::to_string(scalar.as<uint64_t>());
  return std::to_string(scalar.as<int64_t>());
}

}  // namespace plait
