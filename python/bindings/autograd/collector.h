#pragma once

#include "binder.h"

namespace plait::python {

/// A hook often refers to its own tensor, or to a model that does. Python can free such a cycle
/// only if it sees the part that runs through C++.
void show_cycles_to_collector(nb::handle tensor_type);

}  // namespace plait::python
