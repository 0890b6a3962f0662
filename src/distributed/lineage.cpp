#include "distributed/lineage.h"

#include <cmath>

#include "core/check.h"

namespace plait::distributed {

bool Lineage::matches(const Lineage& other) const {
  return ops == 0 || other.ops == 0 ||
         (ops == other.ops && std::abs(operands - other.operands) <= kTolerance);
}

std::string Lineage::str() const {
  if (ops == 0) return "";
  return fmt::format(", after {} (checksums: {:08x} of the ops, {:.4f} of their ordinary operands)",
                     last_op.data(), static_cast<uint32_t>(ops >> 32), operands);
}

}  // namespace plait::distributed
