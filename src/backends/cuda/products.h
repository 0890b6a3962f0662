#pragma once

#include <array>
#include <map>
#include <optional>

#include "backends/cuda/libraries.h"
#include "backends/gpu/target.h"

namespace plait::cuda {

/// One stream's use of cuBLASLt. Its context must be current.
class Products {
 public:
  /// False, having done nothing, if the library has no way.
  bool run(const gpu::Gemm& gemm, Handle stream, plugin::Services& services);

 private:
  struct Plan {
    Owned product;
    /// As the library has them: `b`, `a` and `c`, each transposed.
    std::array<Owned, 3> matrices;
    std::optional<ProductMethod> method{};
  };
  using Key = std::array<int64_t, 20>;

  Plan make_plan(const gpu::Gemm& gemm) const;

  Handle handle_ = nullptr;
  std::map<Key, Plan> plans_;
};

}  // namespace plait::cuda
