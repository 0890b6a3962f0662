#include "devices/signed_lowering.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "core/check.h"
#include "core/dispatch.h"
#include "core/expression.h"

namespace plait::devices {
namespace {

using plugin::Argument;
using plugin::Loop;

constexpr double kSignBit = -0x1p63;

/// How many values the dtype has.
double range_of(DType dtype) { return std::ldexp(1.0, static_cast<int>(8 * itemsize(dtype))); }

/// Maps the order of uint64 onto that of int64, and back.
Expr flipped(const Expr& x) { return x ^ kSignBit; }

/// x >> 1 without the sign.
Expr halved(const Expr& x) { return (x >> 1) & (Expr(kSignBit) ^ -1); }

/// What a uint64 instruction is in int64, if it is not the same.
std::optional<Expr> unsigned_formula(Opcode opcode) {
  const Expr a = Expr::input(0);
  const Expr b = Expr::input(1);
  switch (opcode) {
    case Opcode::Abs:
    case Opcode::CopySign:
      return a;
    case Opcode::Less:
      return flipped(a) < flipped(b);
    case Opcode::LessEqual:
      return flipped(a) <= flipped(b);
    case Opcode::Min:
      return flipped(min(flipped(a), flipped(b)));
    case Opcode::Max:
      return flipped(max(flipped(a), flipped(b)));
    case Opcode::ShiftRight:
      return where(b == 0, a, halved(a) >> (b - 1));
    case Opcode::Div:
    case Opcode::Fmod:
    case Opcode::Pow:
    case Opcode::Gcd:
      fail<NotImplementedError>(
          "an accelerator cannot compute '{}' in uint64; move the tensor to the CPU, or cast it",
          to_string(opcode));
    default:
      return std::nullopt;
  }
}

/// Adds `formula` to a Program, where input i stands for the instruction `arguments[i]`.
int16_t splice(Program& program, const Expr& formula, const std::array<int16_t, 3>& arguments) {
  if (const std::optional<int> index = formula.input_index()) return arguments[*index];
  Instruction step{formula.opcode(), {}, formula.constant().value_or(0)};
  for (int a = 0; a < arity(step.opcode); ++a) {
    step.arguments[a] = splice(program, formula.argument(a), arguments);
  }
  return program.emit(step);
}

/// Whether an input reaches floating point by way of `Lowering::folded`.
bool needs_folding(DType dtype, DType compute) {
  return is_floating_point(compute) && (dtype == DType::UInt32 || dtype == DType::UInt64);
}

/// An input's value, from that of its signed twin or its folded copy.
Expr loaded(DType dtype, DType compute) {
  Expr x = Expr::input(0);
  if (needs_folding(dtype, compute)) return where(x < 0, -2 * x, x);
  if (dtype == DType::UInt16 && is_floating_point(compute)) {
    return where(x < 0, x + range_of(dtype), x);
  }
  const bool is_extended = is_wide_unsigned(dtype) && itemsize(dtype) < itemsize(compute);
  return is_extended ? x & (range_of(dtype) - 1) : x;
}

/// What an output's signed twin must be given.
Expr stored(DType dtype, DType compute) {
  Expr x = Expr::input(0);
  if (!is_wide_unsigned(dtype) || !is_floating_point(compute)) return x;
  return where(x >= range_of(dtype) / 2, trunc(x) - range_of(dtype), x);
}

bool flips_for_reducer(const Loop& loop) {
  return loop.compute == DType::UInt64 &&
         (loop.reducer == Reducer::Min || loop.reducer == Reducer::Max);
}

Program signed_program(const Loop& loop) {
  Program program;
  std::vector<int16_t> places;
  for (Instruction step : loop.program.instructions) {
    if (step.opcode == Opcode::Input) {
      const DType dtype = loop.inputs[step.arguments[0]].dtype;
      places.push_back(splice(program, loaded(dtype, loop.compute), {program.emit(step)}));
      continue;
    }
    for (int a = 0; a < arity(step.opcode); ++a) step.arguments[a] = places[step.arguments[a]];
    const std::optional<Expr> formula =
        loop.compute == DType::UInt64 ? unsigned_formula(step.opcode) : std::nullopt;
    places.push_back(formula ? splice(program, *formula, step.arguments) : program.emit(step));
  }
  for (size_t k = 0; k < loop.outputs.size(); ++k) {
    const Expr result = flips_for_reducer(loop) ? flipped(Expr::input(0))
                                                : stored(loop.outputs[k].dtype, loop.compute);
    program.outputs.push_back(splice(program, result, {places[loop.program.outputs[k]]}));
  }
  return program;
}

Scalar signed_number(Scalar number, DType compute) {
  if (compute == DType::UInt64) return static_cast<int64_t>(number.as<uint64_t>());
  if (number.dtype() != DType::UInt64) return number;
  return is_floating_point(compute) ? Scalar(number.as<double>()) : Scalar(number.as<int64_t>());
}

bool is_unsigned(const Argument& argument) {
  return is_wide_unsigned(argument.number ? argument.number->dtype() : argument.dtype);
}

class Lowering {
 public:
  Lowering(plugin::Stream& stream, plugin::Services& services)
      : stream_(stream), services_(services) {}

  void run(const Loop& loop) {
    const Program program = signed_program(loop);
    Loop twin{
        program,     signed_twin(loop.compute), loop.reducer, loop.shape, loop.kept, loop.inputs,
        loop.outputs};
    for (Argument& input : twin.inputs) {
      if (input.number) input.number = signed_number(*input.number, loop.compute);
      if (needs_folding(input.dtype, loop.compute)) input = folded(loop.shape, input);
      input.dtype = signed_twin(input.dtype);
    }
    const auto needs_second_pass = [&](const Argument& output) {
      return flips_for_reducer(loop) ||
             (loop.compute == DType::UInt64 && is_floating_point(output.dtype));
    };
    for (Argument& output : twin.outputs) {
      if (needs_second_pass(output)) output = scratch_like(loop.shape, output);
      output.dtype = signed_twin(output.dtype);
    }
    stream_.run(twin, services_);

    for (size_t k = 0; k < loop.outputs.size(); ++k) {
      const Argument& output = loop.outputs[k];
      if (!needs_second_pass(output)) continue;
      Argument values = twin.outputs[k];
      values.dtype = DType::UInt64;
      if (flips_for_reducer(loop)) {
        map(flipped(Expr::input(0)), DType::UInt64, loop.shape, values, output);
      } else {
        map(Expr::input(0), compute_dtype(output.dtype), loop.shape, values, output);
      }
    }
  }

 private:
  /// Room for an int64 for each distinct element of `model`.
  Argument scratch_like(const Dims& shape, const Argument& model) {
    Argument room{.dtype = DType::Int64, .strides = model.strides};
    int64_t count = 1;
    for (int64_t d = shape.rank() - 1; d >= 0; --d) {
      if (model.strides[d] != 0) room.strides[d] = std::exchange(count, count * shape[d]);
    }
    room.address = services_.scratch(count * sizeof(int64_t));
    return room;
  }

  /// A copy in int64, where a value from 2^63 on is minus half of itself. The lost bit is kept in
  /// the lowest, so that a cast to floating point rounds as it would have.
  Argument folded(const Dims& shape, const Argument& input) {
    const Expr x = Expr::input(0);
    Argument copy = scratch_like(shape, input);
    map(where(x < 0, -(halved(x) | (x & 1)), x), DType::Int64, shape, input, copy);
    return copy;
  }

  /// Writes each distinct element of `to`.
  void map(const Expr& formula, DType compute, const Dims& shape, const Argument& from,
           const Argument& to) {
    const Program program = to_program({&formula, 1});
    Loop loop{program, compute};
    loop.inputs.push_back({.address = from.address, .dtype = from.dtype});
    loop.outputs.push_back({.address = to.address, .dtype = to.dtype});
    for (int64_t d = 0; d < shape.rank(); ++d) {
      if (to.strides[d] == 0) continue;
      loop.shape.push_back(shape[d]);
      loop.inputs[0].strides.push_back(from.strides[d]);
      loop.outputs[0].strides.push_back(to.strides[d]);
    }
    loop.kept = loop.shape.size();
    run(loop);
  }

  plugin::Stream& stream_;
  plugin::Services& services_;
};

}  // namespace

DType signed_twin(DType dtype) {
  if (dtype == DType::UInt16) return DType::Int16;
  if (dtype == DType::UInt32) return DType::Int32;
  return dtype == DType::UInt64 ? DType::Int64 : dtype;
}

void run_as_signed(const Loop& loop, plugin::Stream& stream, plugin::Services& services) {
  if (loop.compute != DType::UInt64 && std::ranges::none_of(loop.inputs, is_unsigned) &&
      std::ranges::none_of(loop.outputs, is_unsigned)) {
    return stream.run(loop, services);
  }
  Lowering(stream, services).run(loop);
}

bool can_run_as_signed(const KernelUse& use, ViewSpan inputs, DType result) {
  const auto is_cast = [&](const TensorView& input) {
    return input.defined && is_wide_unsigned(input.dtype) && input.dtype != result;
  };
  if (std::ranges::any_of(inputs, is_cast)) return false;
  return !is_wide_unsigned(result) || !use.type->orders_elements(use.attributes);
}

}  // namespace plait::devices
