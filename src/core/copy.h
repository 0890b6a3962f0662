#pragma once

#include "core/backend.h"

namespace plait {

/// The Program whose one output is its one input.
const Program& identity_program();

/// Copies on one device, casting and broadcasting `source` as needed.
void copy_elements(Backend& backend, const TensorView& destination, const TensorView& source);

}  // namespace plait
