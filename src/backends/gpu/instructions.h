#pragma once

#include <string>
#include <string_view>

#include "plait/plugin.h"

// A Program's instructions in the kernels' C.

namespace plait::gpu {

/// A power whose exponent is one number throughout. As on the CPU, the usual ones have short forms.
inline constexpr int kPowerOfNumber = kOpcodeCount;

/// The instruction's opcode, or kPowerOfNumber.
int operation_of(const plugin::Loop& loop, const Instruction& step);

/// The operation on `a`, `b` and `c`; empty if it has no meaning in `compute`. An integer division
/// also sets `failed` for a divisor of zero.
std::string formula(int operation, DType compute, std::string_view a, std::string_view b,
                    std::string_view c);

/// Whether it takes long to compile, and few programs have it.
bool is_rare(int operation);

/// The functions that the formulas call.
std::string instruction_helpers(bool with_rare);

}  // namespace plait::gpu
