#pragma once

#include "binder.h"
#include "plait/serialize.h"

namespace plait::python {

/// The Python objects that `plait.load` would give for this.
nb::object to_python(const Checkpoint& checkpoint);

}  // namespace plait::python
