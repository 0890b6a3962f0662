#pragma once

#include <optional>

#include "graph/ir.h"

// What the passes that join loops share. None of it changes a value.

namespace plait::graph {

/// `loop` over other indices, by which the elements of `from` are reached as `to` reaches them.
std::optional<Loop> reindexed(const Loop& loop, const Layout& from, const Layout& to);

const Ref* find_in_buffer(const Refs& refs, BufferId buffer);

/// Whether each index touches only its own elements of what `writer` writes.
bool keeps_indices_apart(const Loop& writer, const Loop& other);

/// One loop that does what `first` and then `second` do. Both have one shape.
std::optional<Loop> spliced(const Ir& ir, Loop first, const Loop& second);

/// Whether a loop is small enough to be made by joining others.
bool is_within_limits(const Loop& loop);

/// Removes one output, and what only that needed.
void drop_output(Loop& loop, size_t output);

}  // namespace plait::graph
