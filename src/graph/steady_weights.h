#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "core/kept_form.h"
#include "core/storage.h"
#include "graph/ir.h"

namespace plait::graph {

/// Finds the kernels whose weights stay the same from run to run, as they do in inference.
class SteadyWeights {
 public:
  using Forms = std::vector<std::shared_ptr<KeptForm>>;

  explicit SteadyWeights(const Ir& ir);

  /// One for each node, or none at all. A weight gets one from the second run in which it is the
  /// same, so that training keeps nothing.
  Forms forms_for(TensorSpan inputs);

 private:
  struct Weight {
    size_t node = 0;
    /// kNone for a constant.
    int32_t input = kNone;
    std::weak_ptr<Storage> storage{};
    Layout layout{};
    std::optional<uint64_t> writes{};
    std::shared_ptr<KeptForm> form{};
  };

  std::mutex mutex_;
  size_t nodes_;
  std::vector<Weight> weights_;
};

}  // namespace plait::graph
