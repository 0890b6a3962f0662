#include "plait/dtype.h"

#include <algorithm>
#include <atomic>
#include <ostream>

#include "core/check.h"

namespace plait {
namespace {

std::atomic<DType> default_dtype = DType::Float32;

}  // namespace

DType promote_types(DType a, DType b) {
  if (a != b && (is_wide_unsigned(a) || is_wide_unsigned(b))) {
    PLAIT_CHECK(is_floating_point(a) || is_floating_point(b),
                "Promotion for uint16, uint32, uint64 types is not supported, but got {} and {}; "
                "cast one of them with `to`",
                a, b);
    return is_floating_point(a) ? a : b;
  }
  const auto [low, high] = std::minmax(a, b);
  // The order of the other enumerators decides, but for two pairs where neither holds the other.
  if (low == DType::UInt8 && high == DType::Int8) return DType::Int16;
  if (low == DType::Float16 && high == DType::BFloat16) return DType::Float32;
  return high;
}

bool can_cast(DType from, DType to) {
  if (is_floating_point(from)) return is_floating_point(to);
  return from == DType::Bool || to != DType::Bool;
}

DType get_default_dtype() { return default_dtype.load(std::memory_order_relaxed); }

void set_default_dtype(DType dtype) {
  PLAIT_CHECK_AS(TypeError, is_floating_point(dtype),
                 "set_default_dtype: expected a floating-point dtype, but got {}", dtype);
  default_dtype = dtype;
}

std::string_view to_string(DType dtype) {
  static constexpr std::array<std::string_view, kAllDTypes.size()> kNames = {
      "bool",     "uint8",   "int8",    "int16",  "int32",  "int64", "float16",
      "bfloat16", "float32", "float64", "uint16", "uint32", "uint64"};
  return kNames[static_cast<size_t>(dtype)];
}

std::ostream& operator<<(std::ostream& stream, DType dtype) { return stream << to_string(dtype); }

}  // namespace plait
