#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/op.h"
#include "distributed/plan.h"
#include "distributed/spatial/tiling.h"
#include "plait/distributed/collectives.h"

namespace plait::distributed {

/// Messages to and from other ranks of a grid, which travel at once. Each holds some tensors of one
/// dtype, and both of its ends must give the same `subject`. One without elements is left out.
class Exchange {
 public:
  using Order = Layout (*)(const Dims& shape);

  /// Elements travel in the order of the layouts that `order` gives.
  Exchange(std::string_view name, std::string signature, const Grid& grid,
           Order order = Layout::contiguous);

  void send(const Dims& place, TensorSpan parts, std::string_view subject = "");
  void receive(const Dims& place, TensorSpan parts, std::string_view subject = "");

  void start();
  /// Writes the tensors that were given to `receive`.
  void wait() const;

 private:
  void add(Step::Kind kind, const Dims& place, TensorSpan parts, std::string_view subject);

  const Grid* grid_;
  Order order_;
  Plan plan_;
  std::vector<Tensor> sent_;
  std::vector<Tensor> received_;
  std::optional<Work> work_;
};

}  // namespace plait::distributed
