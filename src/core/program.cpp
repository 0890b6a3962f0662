#include "core/program.h"

#include <array>

namespace plait {

std::string_view to_string(Opcode opcode) {
  // Saved graphs hold these.
  // clang-format off
  static constexpr auto kNames = std::to_array<std::string_view>({
      "input", "constant", "neg", "abs", "floor", "ceil", "trunc", "round", "sqrt", "exp", "exp2",
      "expm1", "log", "log1p", "log2", "log10", "sin", "cos", "tanh", "erf", "erfc", "lgamma",
      "to_float16", "to_bfloat16", "atan2", "erfinv", "polygamma", "add", "sub", "mul", "div",
      "fmod", "pow", "min", "max", "less", "less_equal", "equal", "not_equal", "and", "or", "xor",
      "copysign", "shift_left", "shift_right", "gcd", "fma", "select"});
  // clang-format on
  static_assert(kNames.size() == kOpcodeCount);
  return kNames[static_cast<size_t>(opcode)];
}

}  // namespace plait
