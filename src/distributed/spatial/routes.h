#pragma once

#include <string_view>
#include <vector>

#include "distributed/spatial/tiling.h"

namespace plait::distributed {

/// Links elements of a split table, which each rank names by their row-major addresses, with the
/// ranks that have them. What travels depends on those values, so a graph cannot hold it.
class Routes {
 public:
  /// The ranks along `axes` call it together. Addresses that none of them has are left out.
  Routes(std::string_view op, const Tiling& table, const Tensor& addresses, Axes axes);

  /// The elements that the ranks have named here, by their row-major offsets in this rank's tile.
  const Tensor& offsets() const { return offsets_; }
  /// From a value or a row for each address, gives one for each offset.
  Tensor to_owners(const Tensor& values) const;
  /// The reverse, if none was left out.
  Tensor from_owners(const Tensor& values) const;

 private:
  Tensor exchange(const Tensor& values, const Dims& sent, const Dims& received) const;

  std::string_view op_;
  const Grid& grid_;
  Axes axes_;
  /// The places of the addresses, ordered by their owners.
  Tensor order_;
  /// For each rank of the line, how many this one names there, and how many that one names here.
  Dims named_there_;
  Dims named_here_;
  Tensor offsets_;
};

}  // namespace plait::distributed
