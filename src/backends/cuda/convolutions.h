#pragma once

#include <map>
#include <optional>
#include <vector>

#include "backends/cuda/libraries.h"
#include "backends/gpu/target.h"

namespace plait::cuda {

/// One stream's use of cuDNN, through its graph API. Its context must be current.
class Convolutions {
 public:
  explicit Convolutions(const CudnnApi& api);

  /// False, having done nothing, if cuDNN has no deterministic way.
  bool run(const gpu::Convolution& pass, Handle stream, plugin::Services& services);

 private:
  struct Method {
    Owned configuration;
    int64_t engine;
    /// Made when it is first needed, which takes time.
    std::optional<Owned> plan{};
    int64_t workspace_bytes = 0;
  };

  struct Methods {
    /// What the configurations refer to.
    std::vector<Owned> parts;
    /// The fastest first.
    std::vector<Method> ranked;
  };

  Methods find_methods(const gpu::Convolution& pass) const;
  /// False if cuDNN refuses the method after all.
  bool make_plan(Method& method, const gpu::Convolution& pass) const;
  int execute(const Method& method, const gpu::Convolution& pass, plugin::Address workspace) const;

  const CudnnApi& api_;
  Handle handle_ = nullptr;
  std::map<std::vector<int64_t>, Methods> methods_;
};

}  // namespace plait::cuda
