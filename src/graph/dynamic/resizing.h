#pragma once

#include "graph/dynamic/variables.h"
#include "graph/trace.h"

namespace plait::graph {

/// All of a script that could depend on the sizes of its inputs, as plain data.
Checkpoint describe_script(const Script& script);

/// `script` at other sizes, for which `described` is what `describe_script` would give.
Script resized(Script script, const Checkpoint& described, const Variables& variables,
               const Sizes& sizes);

}  // namespace plait::graph
