#pragma once

// Ops take shortcuts at some sizes, such as 1. Two scripts for the same shapes can thus differ and
// yet do the same.

#include <string>

#include "graph/trace.h"

namespace plait::graph {

/// The names of its ops, in order.
std::string ops_of(const Script& script);

/// Whether they give the same results and gradients for random arguments. They change no tensor. It
/// is false if that cannot be told.
bool compute_the_same(const Script& first, const Script& second);
/// Whether it would take much time or memory to tell.
bool is_costly(const Script& script);

/// Whether they run the same ops but for copies, and have results of the same shapes.
bool differ_in_copies(const Script& first, const Script& second);

}  // namespace plait::graph
