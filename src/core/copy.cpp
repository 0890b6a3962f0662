#include "core/copy.h"

#include "core/blocked.h"
#include "core/check.h"
#include "core/dispatch.h"
#include "core/pairs.h"

namespace plait {

namespace {

TensorView stored(const TensorView& view) {
  return {view.buffer, traits_of(view.dtype).stored_as,
          is_complex(view.dtype) ? paired(view) : Layout(view)};
}

}  // namespace

const Program& identity_program() {
  // Never destroyed, since other threads may still run ops while the process exits.
  static const Program& program = *new Program{{{Opcode::Input}}, {0}};
  return program;
}

void copy_elements(Backend& backend, const TensorView& destination, const TensorView& source) {
  if (destination.blocked || source.blocked) return copy_blocked(backend, destination, source);
  if (is_lowered(source.dtype) || is_lowered(destination.dtype)) {
    PLAIT_CHECK(source.dtype == destination.dtype, "copy: expected one dtype, but got {} and {}",
                source.dtype, destination.dtype);
    return copy_elements(backend, stored(destination), stored(source));
  }
  const ProgramInput input{&source, {}};
  backend.run({identity_program(),
               compute_dtype(source.dtype),
               destination.shape,
               {&input, 1},
               {&destination, 1}});
}

}  // namespace plait
