#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <vector>

namespace plait {

/// Comparisons give 0 or 1. Integer arithmetic wraps around.
enum class Opcode : uint8_t {
  // No arguments.
  Input,
  Constant,
  // One argument. On integers the roundings change nothing.
  Neg,
  Abs,
  Floor,
  Ceil,
  Trunc,
  Round,  ///< ties to even
  Sqrt,
  Exp,
  Exp2,
  Expm1,
  Log,
  Log1p,
  Log2,
  Log10,
  Sin,
  Cos,
  Tanh,
  Erf,
  Erfc,
  Lgamma,
  ToFloat16,  ///< what a store in that dtype and a load would give, as for ToBFloat16
  ToBFloat16,
  // Two arguments.
  Atan2,
  Erfinv,     ///< of a; b is 1 - |a|, which keeps the digits that a lacks in the tails
  Polygamma,  ///< the b-th derivative of the digamma function at a
  Add,
  Sub,
  Mul,
  Div,   ///< integers truncate, and a zero divisor is an error
  Fmod,  ///< the remainder of that division
  Pow,
  Min,  ///< NaN wins, as in Max
  Max,
  Less,
  LessEqual,
  Equal,
  NotEqual,
  And,  ///< on bits, as are Or and Xor; in floating point only for the results of comparisons
  Or,
  Xor,
  CopySign,
  ShiftLeft,  ///< a count that is negative or too large shifts every bit out, as in ShiftRight
  ShiftRight,
  Gcd,
  // Three arguments.
  Fma,     ///< a * b + c, with one rounding where the processor can
  Select,  ///< b if a is non-zero, otherwise c
};

inline constexpr int kOpcodeCount = static_cast<int>(Opcode::Select) + 1;

constexpr int arity(Opcode opcode) {
  if (opcode < Opcode::Neg) return 0;
  if (opcode < Opcode::Atan2) return 1;
  return opcode < Opcode::Fma ? 2 : 3;
}

constexpr bool needs_floats(Opcode opcode) {
  return opcode >= Opcode::Sqrt && opcode <= Opcode::Polygamma;
}

constexpr bool needs_integers(Opcode opcode) {
  return opcode >= Opcode::ShiftLeft && opcode <= Opcode::Gcd;
}

constexpr bool is_comparison(Opcode opcode) {
  return opcode >= Opcode::Less && opcode <= Opcode::NotEqual;
}

struct Instruction {
  Opcode opcode = Opcode::Constant;
  /// Earlier instructions. For Input, the first is the input's number.
  std::array<int16_t, 3> arguments{};
  double constant = 0;

  /// Zeros of different signs differ, and NaN equals itself.
  friend bool operator==(const Instruction& a, const Instruction& b) {
    return a.opcode == b.opcode && a.arguments == b.arguments &&
           std::bit_cast<uint64_t>(a.constant) == std::bit_cast<uint64_t>(b.constant);
  }
};

/// A scalar function in SSA form, which back ends run in place of pointwise ops. It has no types:
/// a call names the one dtype that every instruction computes in.
struct Program {
  std::vector<Instruction> instructions;
  /// The instruction that gives each output.
  std::vector<int16_t> outputs;

  bool reads(int input) const {
    return std::ranges::any_of(instructions, [&](const Instruction& step) {
      return step.opcode == Opcode::Input && step.arguments[0] == input;
    });
  }
  bool uses(Opcode opcode) const {
    return std::ranges::find(instructions, opcode, &Instruction::opcode) != instructions.end();
  }
  /// The place of `step`, which is added unless it is there already.
  int16_t emit(const Instruction& step) {
    auto found = std::ranges::find(instructions, step);
    if (found == instructions.end()) found = instructions.insert(found, step);
    return static_cast<int16_t>(found - instructions.begin());
  }

  friend bool operator==(const Program&, const Program&) = default;
};

/// How a reduction combines a Program's values.
enum class Reducer : uint8_t { None, Sum, Product, Min, Max };

}  // namespace plait
