#include <algorithm>
#include <cmath>
#include <numeric>
#include <type_traits>
#include <utility>

#include "backends/cpu/programs/tile_loops.h"
#include "core/check.h"
#include "core/dispatch.h"
#include "plait/runtime.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/programs/tile_instructions.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/cpu/programs/special_math-inl.h"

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
  if constexpr (opcode == Opcode::Exp2) return vector_exp2(d, a);
  if constexpr (opcode == Opcode::Log2) return vector_log_to_base<2>(d, a);
  if constexpr (opcode == Opcode::Log10) return vector_log_to_base<10>(d, a);
  if constexpr (opcode == Opcode::Erfc) return vector_erfc(d, a);
  if constexpr (opcode == Opcode::Lgamma) return map_pairs(d, a, a, log_gamma);
  if constexpr (opcode == Opcode::Atan2) return vector_atan2(d, a, b);
  if constexpr (opcode == Opcode::Erfinv) return vector_erfinv(d, a, b);
  if constexpr (opcode == Opcode::Polygamma) return map_pairs(d, a, b, polygamma);
  if constexpr (opcode == Opcode::Fmod) return vector_fmod(d, a, b);
  if constexpr (opcode == Opcode::Pow) return map_pairs(d, a, b, std::pow);
  if constexpr (opcode == Opcode::CopySign) return hn::CopySign(a, b);
  if constexpr (opcode == Opcode::Mul) return hn::Mul(a, b);
  if constexpr (opcode == Opcode::Div) return hn::Div(a, b);
  if constexpr (opcode == Opcode::Fma) return hn::MulAdd(a, b, c);
  if constexpr (opcode == Opcode::LessEqual) return hn::IfThenElseZero(hn::Le(a, b), hn::Set(d, 1));
  return a;
}

template <Opcode opcode, class D, class V = hn::Vec<D>>
HWY_INLINE V instruction(D d, V a, V b, V c) {
  const V one = hn::Set(d, 1);
  if constexpr (std::is_signed_v<hn::TFromD<D>>) {
    if constexpr (opcode == Opcode::Neg) return hn::Neg(a);
    if constexpr (opcode == Opcode::Abs) return hn::Abs(a);
  } else if constexpr (opcode == Opcode::Neg) {
    return hn::Sub(hn::Zero(d), a);
  }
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
    return a;  // rounding an integer, or the size of an unsigned one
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
  int64_t i = 0;
  if constexpr (!needs_floats(opcode) && opcode != Opcode::Fmod && opcode != Opcode::Pow) {
    // Counting and branching would take longer than the instruction.
    while (i + 4 * lanes <= count) {
#pragma GCC unroll 4
      for (int k = 0; k < 4; ++k, i += lanes, a += step_a, b += step_b, c += step_c) {
        hn::StoreU(instruction<opcode>(d, hn::LoadU(d, a), hn::LoadU(d, b), hn::LoadU(d, c)), d,
                   out + i);
      }
    }
  }
  for (; i < count; i += lanes, a += step_a, b += step_b, c += step_c) {
    hn::StoreU(instruction<opcode>(d, hn::LoadU(d, a), hn::LoadU(d, b), hn::LoadU(d, c)), d,
               out + i);
  }
}

/// A negative exponent gives what truncating the true result would.
template <typename T>
T integer_power(T base, T exponent) {
  if (std::cmp_less(exponent, 0) && base != 1 && std::cmp_not_equal(base, -1)) return 0;
  using Unsigned = std::make_unsigned_t<T>;
  Unsigned result = 1;
  Unsigned factor = base;
  for (Unsigned left = exponent; left != 0; left >>= 1, factor *= factor) {
    if ((left & 1U) != 0) result *= factor;
  }
  return static_cast<T>(result);
}

template <Opcode opcode, typename T>
HWY_INLINE T integer_instruction(T a, T b, T c) {
  using Unsigned = std::make_unsigned_t<decltype(+a)>;
  constexpr Unsigned kBits = 8 * sizeof(T);
  const auto size = [](T value) {
    return std::cmp_less(value, 0) ? -static_cast<Unsigned>(value) : static_cast<Unsigned>(value);
  };
  const auto product = static_cast<Unsigned>(a) * static_cast<Unsigned>(b);
  const auto count = static_cast<Unsigned>(b);
  if constexpr (opcode == Opcode::Mul) return static_cast<T>(product);
  if constexpr (opcode == Opcode::Fma) return static_cast<T>(product + static_cast<Unsigned>(c));
  if constexpr (opcode == Opcode::Pow) return integer_power(a, b);
  if constexpr (opcode == Opcode::CopySign) {
    return static_cast<T>(std::cmp_less(b, 0) ? -size(a) : size(a));
  }
  if constexpr (opcode == Opcode::Gcd) return static_cast<T>(std::gcd(size(a), size(b)));
  if constexpr (opcode == Opcode::ShiftRight) {
    return count < kBits ? a >> count : a >> (kBits - 1) >> 1;
  }
  if constexpr (opcode == Opcode::ShiftLeft) {
    return static_cast<T>(static_cast<Unsigned>(count < kBits ? a : 0) << (count % kBits));
  }
  PLAIT_CHECK(b != 0, "ZeroDivisionError: integer division or remainder by zero");
  // The processor traps on the lowest integer over -1.
  if (std::cmp_equal(b, -1)) return opcode == Opcode::Div ? static_cast<T>(product) : 0;
  return opcode == Opcode::Div ? a / b : a % b;
}

/// Loads integers as doubles. False unless all are below 2^31 in size.
template <typename T>
HWY_INLINE bool load_as_doubles(const T* from, hn::Vec<Tag<double>>& values) {
  const Tag<double> wide;
  const hn::Rebind<T, Tag<double>> d;
  const auto integers = hn::LoadU(d, from);
  if constexpr (std::is_same_v<T, int32_t>) {
    values = hn::PromoteTo(wide, integers);
  } else {
    const auto low =
        hn::BitCast(hn::Rebind<int32_t, Tag<double>>(),
                    hn::TruncateTo(hn::Rebind<uint32_t, Tag<double>>(),
                                   hn::BitCast(hn::Rebind<uint64_t, Tag<double>>(), integers)));
    if (!hn::AllTrue(d, hn::Eq(hn::PromoteTo(d, low), integers))) return false;
    values = hn::PromoteTo(wide, low);
  }
  return hn::AllTrue(wide, hn::Gt(values, hn::Set(wide, -0x1p31)));
}

template <Opcode opcode, class V>
HWY_INLINE V divide_whole(V x, V y) {
  if constexpr (opcode == Opcode::Gcd) {
    // Euclid's method, with remainders of either sign, which shrink faster.
    const Tag<double> d;
    for (auto is_done = hn::Eq(y, hn::Zero(d)); !hn::AllTrue(d, is_done);
         is_done = hn::Eq(y, hn::Zero(d))) {
      const V rest = hn::NegMulAdd(hn::Round(hn::Div(x, y)), y, x);
      x = hn::IfThenElse(is_done, x, y);
      y = hn::IfThenZeroElse(is_done, rest);
    }
    return hn::Abs(x);
  } else {
    const V quotient = hn::Trunc(hn::Div(x, y));
    return opcode == Opcode::Div ? quotient : hn::NegMulAdd(quotient, y, x);
  }
}

/// Vectors can divide only in floating point, which is exact for 32-bit integers in doubles.
template <typename T, Opcode opcode>
void integer_division(std::byte* result, const TileArgument* arguments, int64_t count) {
  const Tag<double> wide;
  const hn::Rebind<T, Tag<double>> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const std::array given = {arguments[0], arguments[1]};
  for (int64_t i = 0; i < count; i += lanes) {
    const T* a = elements<T>(given[0]) + (given[0].uniform ? 0 : i);
    const T* b = elements<T>(given[1]) + (given[1].uniform ? 0 : i);
    T* out = reinterpret_cast<T*>(result) + i;
    auto x = hn::Zero(wide);
    auto y = x;
    if (!load_as_doubles(a, x) || !load_as_doubles(b, y) ||
        (opcode != Opcode::Gcd && !hn::AllFalse(wide, hn::Eq(y, hn::Zero(wide))))) {
      // Padding holds anything, which must not be taken for a zero divisor.
      for (int64_t j = 0; j < std::min(lanes, count - i); ++j) {
        out[j] = integer_instruction<opcode>(a[j], b[j], T{0});
      }
      continue;
    }
    const auto value = hn::DemoteTo(hn::Rebind<int32_t, Tag<double>>(), divide_whole<opcode>(x, y));
    if constexpr (std::is_same_v<T, int32_t>) {
      hn::StoreU(value, d, out);
    } else {
      hn::StoreU(hn::PromoteTo(d, value), d, out);
    }
  }
}

/// For what Highway lacks on some target. The compiler vectorizes the inner loop where it can.
template <typename T, Opcode opcode>
void integer_loop(std::byte* result, const TileArgument* arguments, int64_t count) {
  constexpr int64_t kLanes = kVectorBytes / sizeof(T);
  constexpr bool kSkipsPadding =
      (opcode >= Opcode::Div && opcode <= Opcode::Pow) || opcode == Opcode::Gcd;
  const std::array given = {arguments[0], arguments[1], arguments[arity(opcode) - 1]};
  for (int64_t i = 0; i < count; i += kLanes) {
    const T* a = elements<T>(given[0]) + (given[0].uniform ? 0 : i);
    const T* b = elements<T>(given[1]) + (given[1].uniform ? 0 : i);
    const T* c = elements<T>(given[2]) + (given[2].uniform ? 0 : i);
    const int64_t lanes = kSkipsPadding ? std::min(kLanes, count - i) : kLanes;
    T* out = reinterpret_cast<T*>(result) + i;
#pragma GCC ivdep
#pragma GCC unroll 1
    for (int64_t j = 0; j < lanes; ++j) out[j] = integer_instruction<opcode>(a[j], b[j], c[j]);
  }
}

/// The portable target narrows doubles to the largest float, and not to infinity.
template <typename T>
constexpr bool kWidens =
    std::is_same_v<T, float>&& HWY_TARGET != HWY_SCALAR&& HWY_TARGET != HWY_EMU128;

/// Computes floats in double lanes.
template <Opcode opcode>
void widened_loop(std::byte* result, const TileArgument* arguments, int64_t count) {
  const Tag<double> wide;
  const hn::Rebind<float, Tag<double>> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  for (int64_t i = 0; i < count; i += lanes) {
    const auto load = [&](const TileArgument& argument) HWY_ATTR {
      return hn::PromoteTo(wide,
                           hn::LoadU(d, elements<float>(argument) + (argument.uniform ? 0 : i)));
    };
    const auto x = load(arguments[0]);
    const auto value =
        opcode == Opcode::Pow ? widened_pow(wide, x, load(arguments[1])) : widened_lgamma(wide, x);
    hn::StoreU(hn::DemoteTo(d, value), d, reinterpret_cast<float*>(result) + i);
  }
}

/// The exponents that people write have forms that are many times faster than pow.
template <typename T>
void power(std::byte* result, const TileArgument* arguments, int64_t count) {
  const T exponent = arguments[1].uniform ? *elements<T>(arguments[1]) : T{1000};
  const T size = std::abs(exponent);
  if (size != 0.5 && size != 1 && size != 2 && size != 3) {
    if constexpr (kWidens<T>) return widened_loop<Opcode::Pow>(result, arguments, count);
    return vector_loop<T, Opcode::Pow>(result, arguments, count);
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

/// By the very casts of a store and a load.
void round_through(DType half, DType compute, std::byte* result, const TileArgument& argument,
                   int64_t count) {
  constexpr int64_t kMostBytes = 2048;
  alignas(kVectorBytes) std::array<std::byte, kMostBytes / 2> halves;
  const TileCast narrow = tile_cast(half, compute);
  const TileCast widen = tile_cast(compute, half);
  const int64_t bytes = ceil_div(count * itemsize(compute), kVectorBytes) * kVectorBytes;
  const int64_t step = argument.uniform ? kVectorBytes : kMostBytes;
  for (int64_t done = 0; done < bytes; done += step) {
    const int64_t part = std::min(step, bytes - done) / itemsize(compute);
    narrow(halves.data(), argument.data + (argument.uniform ? 0 : done), part);
    widen(result + done, halves.data(), part);
  }
}

template <typename T, DType half>
void round_to_half(std::byte* result, const TileArgument* arguments, int64_t count) {
  round_through(half, dtype_of<T>(), result, arguments[0], count);
}

template <Opcode opcode, typename T>
HWY_INLINE bool holds(T a, T b) {
  if constexpr (opcode == Opcode::Less) return a < b;
  if constexpr (opcode == Opcode::LessEqual) return a <= b;
  return opcode == Opcode::Equal ? a == b : a != b;
}

template <typename T, Opcode opcode>
void predicate_loop(std::byte* result, const TileArgument* arguments, int64_t count) {
  auto* HWY_RESTRICT out = reinterpret_cast<uint8_t*>(result);
  const T* a = elements<T>(arguments[0]);
  const T* b = elements<T>(arguments[1]);
  if (arguments[0].uniform) {
    for (int64_t i = 0; i < count; ++i) out[i] = holds<opcode>(*a, b[i]);
  } else if (arguments[1].uniform) {
    for (int64_t i = 0; i < count; ++i) out[i] = holds<opcode>(a[i], *b);
  } else {
    for (int64_t i = 0; i < count; ++i) out[i] = holds<opcode>(a[i], b[i]);
  }
}

template <typename T>
constexpr std::array<TileInstruction, 4> kPredicates = {
    predicate_loop<T, Opcode::Less>, predicate_loop<T, Opcode::LessEqual>,
    predicate_loop<T, Opcode::Equal>, predicate_loop<T, Opcode::NotEqual>};

template <typename T, Opcode opcode>
constexpr TileInstruction choose_loop() {
  constexpr bool kFloating = std::is_floating_point_v<T>;
  constexpr bool kBeyondHighway = (opcode >= Opcode::Mul && opcode <= Opcode::Pow) ||
                                  (opcode >= Opcode::CopySign && opcode <= Opcode::Fma);
  if constexpr (arity(opcode) == 0 || (kFloating ? needs_integers(opcode) : needs_floats(opcode))) {
    return nullptr;
  } else if constexpr (sizeof(T) < sizeof(int32_t)) {
    constexpr bool kSimple = opcode == Opcode::Add || opcode == Opcode::Sub ||
                             opcode == Opcode::Select ||
                             (opcode >= Opcode::Min && opcode <= Opcode::Xor) ||
                             (opcode <= Opcode::Abs && std::is_signed_v<T>);
    if constexpr (kSimple) return vector_loop<T, opcode>;
    if constexpr (opcode == Opcode::Mul || opcode == Opcode::Fma) return integer_loop<T, opcode>;
    return nullptr;
  } else if constexpr (kFloating && opcode == Opcode::Pow) {
    return power<T>;
  } else if constexpr (kWidens<T> && opcode == Opcode::Lgamma) {
    return widened_loop<opcode>;
  } else if constexpr (opcode == Opcode::ToFloat16 || opcode == Opcode::ToBFloat16) {
    return round_to_half < T, opcode == Opcode::ToFloat16 ? DType::Float16 : DType::BFloat16 > ;
  } else if constexpr (!kFloating && std::is_signed_v<T> &&
                       (opcode == Opcode::Div || opcode == Opcode::Fmod || opcode == Opcode::Gcd)) {
    return integer_division<T, opcode>;
  } else if constexpr (kBeyondHighway && !kFloating) {
    return integer_loop<T, opcode>;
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

struct Loops {
  const std::array<TileInstruction, kOpcodeCount>* instructions;
  const std::array<TileInstruction, 4>* predicates;
};

template <typename T>
constexpr Loops kLoopsOf = {&kLoops<T>, &kPredicates<T>};

/// In the order of DType.
constexpr std::array<Loops, kAllDTypes.size()> kAllLoops = {
    Loops{},           kLoopsOf<uint8_t>, kLoopsOf<int8_t>,  kLoopsOf<int16_t>, kLoopsOf<int32_t>,
    kLoopsOf<int64_t>, Loops{},           Loops{},           kLoopsOf<float>,   kLoopsOf<double>,
    Loops{},           Loops{},           kLoopsOf<uint64_t>};

}  // namespace

const std::array<TileInstruction, kOpcodeCount>* instructions_for(DType compute) {
  return kAllLoops[static_cast<size_t>(compute)].instructions;
}

TileInstruction predicate_for(Opcode comparison, DType compute) {
  const size_t index = static_cast<size_t>(comparison) - static_cast<size_t>(Opcode::Less);
  return (*kAllLoops[static_cast<size_t>(compute)].predicates)[index];
}

const char* target_name() { return hwy::TargetName(HWY_TARGET); }

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(instructions_for);
HWY_EXPORT(predicate_for);
HWY_EXPORT(target_name);

TileInstruction tile_predicate(Opcode comparison, DType compute) {
  return HWY_DYNAMIC_DISPATCH(predicate_for)(comparison, compute);
}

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
