#pragma once

// Checks that ranks which run one model on their tiles draw the same random numbers.

#include <cstddef>
#include <cstdint>
#include <tuple>

#include "plait/distributed/spatial.h"

namespace plait::distributed {

/// The default generator's next stream, and how many draws `plait.trace` has seen. That leaves the
/// generator alone.
using RandomMark = std::tuple<uint64_t, uint64_t, size_t>;

RandomMark random_mark();

/// Throws unless every rank's first draw since its mark was the same.
void agree_on_draws_since(const Mesh& mesh, const RandomMark& mark);

}  // namespace plait::distributed
