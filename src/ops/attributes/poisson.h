#pragma once

#include <string_view>

#include "core/fields.h"
#include "ops/attributes/random.h"

namespace plait {

/// From finite rates of at least 0, gives one count for each. A sample takes a varying number of
/// draws, so each run of `kRun` elements, the n-th in row-major order, reads on from block n *
/// 2^32.
struct PoissonAttributes {
  static constexpr std::string_view kName = "poisson";
  static constexpr int64_t kRun = 1024;
  RandomStream stream;
  PLAIT_FIELDS(PoissonAttributes, stream)

  friend bool operator==(const PoissonAttributes&, const PoissonAttributes&) = default;
};

}  // namespace plait
