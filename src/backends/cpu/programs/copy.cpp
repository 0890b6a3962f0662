#include "core/copy.h"

#include "backends/cpu/programs/programs.h"
#include "core/dispatch.h"

namespace plait::cpu {

void copy(const TensorView& destination, const TensorView& source) {
  copy_elements(backend_of(Device()), destination, source);
}

void fill(const TensorView& destination, Scalar value) {
  const ProgramInput input{nullptr, value};
  run_pointwise({identity_program(),
                 compute_dtype(destination.dtype),
                 destination.shape,
                 {&input, 1},
                 {&destination, 1}});
}

}  // namespace plait::cpu
