#include <algorithm>
#include <cmath>
#include <type_traits>

#include "backends/cpu/tile_kernels.h"
#include "core/check.h"
#include "plait/runtime.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/tile_instructions.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/cpu/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

template <typename T>
using Tag = hn::CappedTag<T, kVectorBytes / sizeof(T)>;

template <Opcode opcode, class D, class V = hn::Vec<D>>
HWY_INLINE V floating_instruction(D d, V a, V b, V c) {
  if constexpr (opcode == Opcode::Floor) return hn::Floor(a);
  if constexpr (opcode == Opcode::Ceil) return hn::Ceil(a);
  if constexpr (opcode == Opcode::Trunc) return hn::Trunc(a);
  if constexpr (opcode == Opcode::Round) return hn::Round(a);
  if constexpr (opcode == Opcode::Sqrt) return hn::Sqrt(a);
  if constexpr (opcode == Opcode::Exp) return vector_exp(d, a);
  if constexpr (opcode == Opcode::Expm1) return vector_expm1(d, a);
  if constexpr (opcode == Opcode::Log) return vector_log(d, a);
  if constexpr (opcode == Opcode::Log1p) return vector_log1p(d, a);
  if constexpr (opcode == Opcode::Sin) return vector_sin(d, a);
  if constexpr (opcode == Opcode::Cos) return vector_cos(d, a);
  if constexpr (opcode == Opcode::Tanh) return vector_tanh(d, a);
  if constexpr (opcode == Opcode::Erf) return vector_erf(d, a);
  if constexpr (opcode == Opcode::Mul) return hn::Mul(a, b);
  if constexpr (opcode == Opcode::Div) return hn::Div(a, b);
  if constexpr (opcode == Opcode::Fma) return hn::MulAdd(a, b, c);
  if constexpr (opcode == Opcode::LessEqual) return hn::IfThenElseZero(hn::Le(a, b), hn::Set(d, 1));
  return a;
}

template <Opcode opcode, class D, class V = hn::Vec<D>>
HWY_INLINE V instruction(D d, V a, V b, V c) {
  const V one = hn::Set(d, 1);
  if constexpr (opcode == Opcode::Neg) return hn::Neg(a);
  if constexpr (opcode == Opcode::Abs) return hn::Abs(a);
  if constexpr (opcode == Opcode::Add) return hn::Add(a, b);
  if constexpr (opcode == Opcode::Sub) return hn::Sub(a, b);
  if constexpr (opcode == Opcode::Min) return min_or_nan(a, b);
  if constexpr (opcode == Opcode::Max) return max_or_nan(a, b);
  if constexpr (opcode == Opcode::Less) return hn::IfThenElseZero(hn::Lt(a, b), one);
  if constexpr (opcode == Opcode::Equal) return hn::IfThenElseZero(hn::Eq(a, b), one);
  if constexpr (opcode == Opcode::NotEqual) return hn::IfThenZeroElse(hn::Eq(a, b), one);
  if constexpr (opcode == Opcode::And) return hn::And(a, b);
  if constexpr (opcode == Opcode::Or) return hn::Or(a, b);
  if constexpr (opcode == Opcode::Xor) return hn::Xor(a, b);
  if constexpr (opcode == Opcode::Select) return hn::IfThenElse(hn::Eq(a, hn::Zero(d)), c, b);
  if constexpr (std::is_floating_point_v<hn::TFromD<D>>) {
    return floating_instruction<opcode>(d, a, b, c);
  } else if constexpr (opcode == Opcode::LessEqual) {
    return hn::IfThenZeroElse(hn::Lt(b, a), one);
  } else {
    return a;  // rounding an integer
  }
}

template <typename T>
const T* elements(const TileArgument& argument) {
  return reinterpret_cast<const T*>(argument.data);
}

template <typename T, Opcode opcode>
void vector_loop(std::byte* result, const TileArgument* arguments, int64_t count) {
  const Tag<T> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  // Arguments that an instruction lacks repeat its last, and their loads are optimized away.
  const TileArgument& second = arguments[std::min(1, arity(opcode) - 1)];
  const TileArgument& third = arguments[arity(opcode) - 1];
  const T* a = elements<T>(arguments[0]);
  const T* b = elements<T>(second);
  const T* c = elements<T>(third);
  const int64_t step_a = arguments[0].uniform ? 0 : lanes;
  const int64_t step_b = second.uniform ? 0 : lanes;
  const int64_t step_c = third.uniform ? 0 : lanes;
  T* out = reinterpret_cast<T*>(result);
  for (int64_t i = 0; i < count; i += lanes, a += step_a, b += step_b, c += step_c) {
    hn::StoreU(instruction<opcode>(d, hn::LoadU(d, a), hn::LoadU(d, b), hn::LoadU(d, c)), d,
               out + i);
  }
}

/// A negative exponent gives what truncating the true result would.
template <typename T>
T integer_power(T base, T exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  using Unsigned = std::make_unsigned_t<T>;
  Unsigned result = 1;
  Unsigned factor = base;
  for (Unsigned left = exponent; left != 0; left >>= 1, factor *= factor) {
    if ((left & 1U) != 0) result *= factor;
  }
  return static_cast<T>(result);
}

template <Opcode opcode, typename T>
HWY_INLINE T scalar_instruction(T a, T b, T c) {
  if constexpr (std::is_floating_point_v<T>) {
    return opcode == Opcode::Pow ? std::pow(a, b) : std::fmod(a, b);
  } else {
    using Unsigned = std::make_unsigned_t<T>;
    const auto product = static_cast<Unsigned>(a) * static_cast<Unsigned>(b);
    if constexpr (opcode == Opcode::Mul) return static_cast<T>(product);
    if constexpr (opcode == Opcode::Fma) return static_cast<T>(product + static_cast<Unsigned>(c));
    if constexpr (opcode == Opcode::Pow) return integer_power(a, b);
    PLAIT_CHECK(b != 0, "ZeroDivisionError: integer division or remainder by zero");
    // The processor traps on the lowest integer over -1.
    if (b == -1) return opcode == Opcode::Div ? static_cast<T>(product) : 0;
    return opcode == Opcode::Div ? a / b : a % b;
  }
}

/// For what Highway lacks on some target. The compiler vectorizes the inner loop where it can.
template <typename T, Opcode opcode>
void scalar_loop(std::byte* result, const TileArgument* arguments, int64_t count) {
  constexpr int64_t kLanes = kVectorBytes / sizeof(T);
  constexpr bool kMultiplies = opcode == Opcode::Mul || opcode == Opcode::Fma;
  for (int64_t i = 0; i < count; i += kLanes) {
    const auto at = [&](int argument) {
      return elements<T>(arguments[argument]) + (arguments[argument].uniform ? 0 : i);
    };
    const T* a = at(0);
    const T* b = at(1);
    const T* c = at(arity(opcode) - 1);
    // Padding holds anything, which must not be taken for a zero divisor.
    const int64_t lanes = kMultiplies ? kLanes : std::min(kLanes, count - i);
    std::array<T, kLanes> values{};
    for (int64_t j = 0; j < lanes; ++j) values[j] = scalar_instruction<opcode>(a[j], b[j], c[j]);
    std::copy(values.begin(), values.end(), reinterpret_cast<T*>(result) + i);
  }
}

/// The exponents that people write have forms that are many times faster than pow.
template <typename T>
void power(std::byte* result, const TileArgument* arguments, int64_t count) {
  const T exponent = arguments[1].uniform ? *elements<T>(arguments[1]) : T{1000};
  const T size = std::abs(exponent);
  if (size != 0.5 && size != 1 && size != 2 && size != 3) {
    return scalar_loop<T, Opcode::Pow>(result, arguments, count);
  }
  const Tag<T> d;
  const T* base = elements<T>(arguments[0]);
  for (int64_t i = 0; i < count; i += static_cast<int64_t>(hn::Lanes(d))) {
    const auto x = hn::LoadU(d, base + (arguments[0].uniform ? 0 : i));
    auto value = size == 0.5 ? hn::Sqrt(x) : x;
    if (size >= 2) value = hn::Mul(value, x);
    if (size == 3) value = hn::Mul(value, x);
    hn::StoreU(exponent < 0 ? hn::Div(hn::Set(d, 1), value) : value, d,
               reinterpret_cast<T*>(result) + i);
  }
}

template <typename T, Opcode opcode>
constexpr TileInstruction choose_loop() {
  constexpr bool kFloating = std::is_floating_point_v<T>;
  constexpr bool kNeedsFloats = opcode >= Opcode::Sqrt && opcode <= Opcode::Erf;
  constexpr bool kMultiplicative =
      (opcode >= Opcode::Mul && opcode <= Opcode::Pow) || opcode == Opcode::Fma;
  if constexpr (arity(opcode) == 0 || (kNeedsFloats && !kFloating)) {
    return nullptr;
  } else if constexpr (kFloating && opcode == Opcode::Pow) {
    return power<T>;
  } else if constexpr (opcode == Opcode::Fmod || (kMultiplicative && !kFloating)) {
    return scalar_loop<T, opcode>;
  } else {
    return vector_loop<T, opcode>;
  }
}

template <typename T, size_t... opcodes>
constexpr std::array<TileInstruction, kOpcodeCount> all_loops(
    std::index_sequence<opcodes...> /*all*/) {
  return {choose_loop<T, static_cast<Opcode>(opcodes)>()...};
}

template <typename T>
constexpr auto kLoops = all_loops<T>(std::make_index_sequence<kOpcodeCount>());

}  // namespace

const std::array<TileInstruction, kOpcodeCount>* instructions_for(DType compute) {
  if (is_floating_point(compute))
    return compute == DType::Float32 ? &kLoops<float> : &kLoops<double>;
  return compute == DType::Int32 ? &kLoops<int32_t> : &kLoops<int64_t>;
}

const char* target_name() { return hwy::TargetName(HWY_TARGET); }

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(instructions_for);
HWY_EXPORT(target_name);

const std::array<TileInstruction, kOpcodeCount>& tile_instructions(DType compute) {
  return *HWY_DYNAMIC_DISPATCH(instructions_for)(compute);
}

}  // namespace plait::cpu

std::string_view plait::cpu_capability() {
  using namespace cpu;
  const std::string_view name = HWY_DYNAMIC_DISPATCH(target_name)();
  return name == "AVX3" ? "AVX512" : name;
}
#endif
