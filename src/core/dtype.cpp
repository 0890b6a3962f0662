#include "plait/dtype.h"

#include <algorithm>
#include <atomic>
#include <ostream>

#include "core/check.h"
#include "core/dispatch.h"

namespace plait {
namespace {

std::atomic<DType> default_dtype = DType::Float32;

}  // namespace

static_assert(std::ranges::all_of(kDTypeTraits, [](const DTypeTraits& traits) {
  return &traits_of(traits.dtype) == &traits;
}));

DType promote_types(DType a, DType b) {
  if (a == b) return a;
  PLAIT_CHECK(!is_float8(a) && !is_float8(b),
              "Promotion for float8 types is not supported, but got {} and {}; cast one of them "
              "with `to`",
              a, b);
  PLAIT_CHECK(is_differentiable(a) || is_differentiable(b) ||
                  (!is_wide_unsigned(a) && !is_wide_unsigned(b)),
              "Promotion for uint16, uint32, uint64 types is not supported, but got {} and {}; "
              "cast one of them with `to`",
              a, b);
  if (kind_of(a) > kind_of(b)) std::swap(a, b);
  if (is_complex(b)) return real_dtype(a) == DType::Float64 ? DType::Complex128 : b;
  if (kind_of(a) != kind_of(b)) return b;
  if (itemsize(a) != itemsize(b)) return itemsize(a) > itemsize(b) ? a : b;
  // Neither holds the other: these are the two half types, or uint8 and int8.
  return is_half(a) ? DType::Float32 : DType::Int16;
}

bool can_cast(DType from, DType to) { return kind_of(from) <= kind_of(to); }

void refuse_lowered(DType dtype) {
  fail<NotImplementedError>("expected a real dtype that can be computed in, but got {}", dtype);
}

DType get_default_dtype() { return default_dtype.load(std::memory_order_relaxed); }

void set_default_dtype(DType dtype) {
  PLAIT_CHECK_AS(TypeError, is_floating_point(dtype) && !is_float8(dtype),
                 "set_default_dtype: expected a floating-point dtype, but got {}", dtype);
  default_dtype = dtype;
}

std::string_view to_string(DType dtype) { return traits_of(dtype).name; }

std::ostream& operator<<(std::ostream& stream, DType dtype) { return stream << to_string(dtype); }

}  // namespace plait
