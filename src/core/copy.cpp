#include "core/copy.h"

#include "core/blocked.h"
#include "core/dispatch.h"

namespace plait {

const Program& identity_program() {
  // Never destroyed, since other threads may still run ops while the process exits.
  static const Program& program = *new Program{{{Opcode::Input}}, {0}};
  return program;
}

void copy_elements(Backend& backend, const TensorView& destination, const TensorView& source) {
  if (destination.blocked || source.blocked) return copy_blocked(backend, destination, source);
  const ProgramInput input{&source, {}};
  backend.run({identity_program(),
               compute_dtype(source.dtype),
               destination.shape,
               {&input, 1},
               {&destination, 1}});
}

}  // namespace plait
