#include "backends/gpu/instructions.h"

#include <fmt/core.h>

#include <array>

namespace plait::gpu {
namespace {

struct Forms {
  std::string_view real;
  std::string_view integer;
};

constexpr Forms both(std::string_view form) { return {form, form}; }

// In the order of Opcode.
constexpr auto kForms = std::to_array<Forms>({
    both(""),
    both(""),
    {"-{0}", "SUBTRACT(0, {0})"},
    {"fabs({0})", "(T)size_of({0})"},
    {"floor({0})", "{0}"},
    {"ceil({0})", "{0}"},
    {"trunc({0})", "{0}"},
    {"rint({0})", "{0}"},
    {"sqrt({0})", ""},
    {"exp({0})", ""},
    {"exp2({0})", ""},
    {"expm1({0})", ""},
    {"log({0})", ""},
    {"log1p({0})", ""},
    {"log2({0})", ""},
    {"log10({0})", ""},
    {"sin({0})", ""},
    {"cos({0})", ""},
    {"tanh({0})", ""},
    {"erf({0})", ""},
    {"erfc({0})", ""},
    {"lgamma({0})", ""},
    {"decode(encode({0}, FLOAT16), FLOAT16)", ""},
    {"(T)as_float((int)pack_bfloat16(0.0f, (float){0}))", ""},
    {"atan2({0}, {1})", ""},
    {"(T)inverse_erf({0}, {1})", ""},
    {"(T)polygamma({0}, {1})", ""},
    both("ADD({0}, {1})"),
    both("SUBTRACT({0}, {1})"),
    both("MULTIPLY({0}, {1})"),
    {"{0} / {1}", "(failed |= {1} == 0, quotient_of({0}, {1}))"},
    {"fmod({0}, {1})", "(failed |= {1} == 0, {1} == 0 || {1} == -1 ? 0 : {0} % {1})"},
    {"pow({0}, {1})", "power_of({0}, {1})"},
    both("LESSER({0}, {1})"),
    both("GREATER({0}, {1})"),
    both("(T)({0} < {1})"),
    both("(T)({0} <= {1})"),
    both("(T)({0} == {1})"),
    both("(T)({0} != {1})"),
    {"(T)({0} != 0 && {1} != 0)", "{0} & {1}"},
    {"(T)({0} != 0 || {1} != 0)", "{0} | {1}"},
    {"(T)({0} != {1})", "{0} ^ {1}"},
    {"copysign({0}, {1})", "(T)({1} < 0 ? 0 - size_of({0}) : size_of({0}))"},
    {"", "((Unsigned){1} < WIDTH ? (T)((Unsigned){0} << {1}) : 0)"},
    {"", "{0} >> ((Unsigned){1} < WIDTH ? {1} : WIDTH - 1)"},
    {"", "common_divisor({0}, {1})"},
    {"fma({0}, {1}, {2})", "ADD(MULTIPLY({0}, {1}), {2})"},
    both("({0} != 0 ? {1} : {2})"),
    both("power_of({0}, {1})"),
});
static_assert(kForms.size() == kPowerOfNumber + 1);

constexpr std::string_view kHelpers = R"(
#if IS_FLOAT
FUNCTION T power_of(T base, T exponent) {
  const T size = fabs(exponent);
  if (size != (T)0.5f && size != 1 && size != 2 && size != 3) return pow(base, exponent);
  const T value = size == 1 ? base : size == 2 ? base * base : size == 3 ? base * base * base : sqrt(base);
  return exponent < 0 ? 1 / value : value;
}
#else
FUNCTION Unsigned size_of(T value) { return value < 0 ? 0 - (Unsigned)value : (Unsigned)value; }
FUNCTION T quotient_of(T a, T b) { return b == 0 || b == -1 ? MULTIPLY(a, b) : a / b; }
FUNCTION T power_of(T base, T exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  Unsigned result = 1, factor = (Unsigned)base;
  for (Unsigned left = (Unsigned)exponent; left != 0; left >>= 1, factor *= factor) {
    if (left & 1) result *= factor;
  }
  return (T)result;
}
FUNCTION T common_divisor(T a, T b) {
  Unsigned x = size_of(a), y = size_of(b);
  while (y != 0) {
    const Unsigned rest = x % y;
    x = y;
    y = rest;
  }
  return (T)x;
}
#endif
)";

// The methods are those of cpu/programs/special_functions.cpp, which explains them.
constexpr std::string_view kRareHelpers = R"(
#define PI 3.141592653589793
FUNCTION Widest inverse_erf(Widest x, Widest complement) {
  if (!(complement > 0)) return complement == 0 ? copysign((Widest)INFINITY, x) : (Widest)NAN;
  const Widest slope_at_zero = 1.1283791670955126, size = fabs(x);
  if (size < 1e-9) return x / slope_at_zero;
  const bool tail = complement < 0.5;
  const Widest w = tail ? -log(complement * (2 - complement)) : -log1p(-x * x);
  const Widest middle = 2 / (PI * 0.147) - w / 2, root = sqrt(middle * middle + w / 0.147);
  Widest y = sqrt(middle > 0 ? w / 0.147 / (root + middle) : root - middle);
  for (int steps = w < 6 ? 2 : 8; steps > 0; --steps) {
    const Widest error = tail ? complement - erfc(y) : erf(y) - size;
    const Widest slope = slope_at_zero * exp(-y * y) + y * error;
    if (slope != 0) y -= error / slope;
  }
  return copysign(y, x);
}

FUNCTION Widest bernoulli_number(int k) {
  const Widest numbers[8] = {1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30,
                             5.0 / 66, -691.0 / 2730, 7.0 / 6, -3617.0 / 510};
  return numbers[k - 1];
}

FUNCTION Widest digamma(Widest x) {
  if (x == 0) return copysign((Widest)INFINITY, -x);
  Widest skipped = 0, series = 0;
  if (x < 0) {
    const Widest fraction = x - round(x);
    if (fraction == 0) return (Widest)NAN;
    skipped = PI / tan(PI * fraction);
    x = 1 - x;
  }
  for (; x < 10; x += 1) skipped += 1 / x;
  for (int k = 8; k > 0; --k) series = (series + bernoulli_number(k) / (2 * k)) / (x * x);
  return log(x) - 0.5 / x - series - skipped;
}

FUNCTION Widest hurwitz_zeta(Widest s, Widest x) {
  Widest sum = 0;
  for (; x < 10 + s; x += 1) sum += pow(x, -s);
  Widest tail = x / (s - 1) + 0.5, factor = s * 0.5 / x;
  for (int k = 1; k <= 8; ++k) {
    tail += bernoulli_number(k) * factor;
    factor *= (s + 2 * k - 1) * (s + 2 * k) / (x * x * (2 * k + 1) * (2 * k + 2));
  }
  return x == (Widest)INFINITY ? 0 : sum + tail * pow(x, -s);
}

FUNCTION Widest polygamma(Widest x, Widest order) {
  if (order == 0) return digamma(x);
  if (!(order <= 170)) return (Widest)NAN;
  const bool odd = (int)order % 2 == 1;
  Widest factor = odd ? 1 : -1;
  for (int k = 2; k <= order; ++k) factor *= k;
  const Widest s = order + 1, fraction = x - floor(x);
  if (x > 0) return factor * hurwitz_zeta(s, x);
  if (fraction == 0) return factor * (Widest)INFINITY;
  const Widest mirrored = hurwitz_zeta(s, ceil(x) - x) - hurwitz_zeta(s, 1 - x);
  return factor * (hurwitz_zeta(s, fraction) + (odd ? mirrored : -mirrored));
}
)";

}  // namespace

int operation_of(const plugin::Loop& loop, const Instruction& step) {
  if (step.opcode != Opcode::Pow) return static_cast<int>(step.opcode);
  const Instruction& exponent = loop.program.instructions[step.arguments[1]];
  const auto is_one_number = [](const plugin::Argument& input) {
    return std::ranges::all_of(input.strides, [](int64_t stride) { return stride == 0; });
  };
  const bool is_uniform =
      exponent.opcode == Opcode::Constant ||
      (exponent.opcode == Opcode::Input && is_one_number(loop.inputs[exponent.arguments[0]]));
  return is_uniform ? kPowerOfNumber : static_cast<int>(Opcode::Pow);
}

std::string formula(int operation, DType compute, std::string_view a, std::string_view b,
                    std::string_view c) {
  const Forms& forms = kForms[operation];
  return fmt::vformat(is_floating_point(compute) ? forms.real : forms.integer,
                      fmt::make_format_args(a, b, c));
}

bool is_rare(int operation) {
  const auto opcode = static_cast<Opcode>(operation);
  return opcode == Opcode::Erfc || opcode == Opcode::Lgamma ||
         (opcode >= Opcode::Atan2 && opcode <= Opcode::Polygamma);
}

std::string instruction_helpers(bool with_rare) {
  return std::string(kHelpers).append(with_rare ? kRareHelpers : "");
}

}  // namespace plait::gpu
