#include "core/program.h"

#include <algorithm>

namespace plait {

bool Program::reads(int input) const {
  return std::any_of(instructions.begin(), instructions.end(), [&](const Instruction& step) {
    return step.opcode == Opcode::Input && step.arguments[0] == input;
  });
}

bool Program::uses(Opcode opcode) const {
  return std::any_of(instructions.begin(), instructions.end(),
                     [&](const Instruction& step) { return step.opcode == opcode; });
}

}  // namespace plait
