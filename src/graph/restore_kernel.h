#pragma once

#include <memory>
#include <string_view>

#include "graph/ir.h"
#include "plait/serialize.h"

namespace plait::graph {

/// The op for a node from a file, whose refs are verified. Throws unless `apply` could have run
/// that kernel on them.
std::unique_ptr<Op> restore_kernel(const Ir& ir, const Node& node, std::string_view kernel,
                                   const Checkpoint& attributes);

}  // namespace plait::graph
