#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/random_stream.h"
#include "distributed/plan.h"
#include "plait/distributed/collectives.h"

// A Plan runs as two ordinary ops, its start and its finish, so that graphs hold it like any other.

namespace plait::distributed {

/// Has a tensor for each of the plan's inputs and outputs. With `stream`, the ranks must agree on
/// that too, in every run of a graph.
Work start(Plan plan, const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs,
           std::optional<RandomStream> stream = {});

/// Until the end of the scope, the ranks also compare this Lineage in what this thread starts.
class CarryLineage {
 public:
  /// It may be undefined.
  explicit CarryLineage(Tensor lineage);
  CarryLineage(const CarryLineage&) = delete;
  CarryLineage& operator=(const CarryLineage&) = delete;
  ~CarryLineage();

 private:
  Tensor lineage_;
  const Tensor* outer_;
};

/// Returns once all of the group have called it, and throws unless they gave the same.
void agree(std::string_view op, const std::string& arguments, const Group& group,
           std::optional<RandomStream> stream = {});

/// `all_reduce` of tensors of one dtype in one operation, from `inputs` into `outputs`.
Work all_reduce_together(std::string_view name, const std::vector<Tensor>& outputs,
                         const std::vector<Tensor>& inputs, ReduceOp op, const Group& group);

constexpr int kEveryRank = -1;

/// The sum of each input, over `divisor`, goes to that input's owner, which may be kEveryRank.
/// Outputs are undefined where this rank gets or wants nothing.
Work reduce_to_owners(std::string_view name, const std::vector<Tensor>& outputs,
                      const std::vector<Tensor>& inputs, const std::vector<int>& owners,
                      int divisor, const Group& group);

/// Gives every rank the values that each tensor has on its owner.
void share_from_owners(std::string_view name, const std::vector<Tensor>& tensors,
                       const std::vector<int>& owners, const Group& group);

/// Autograd does not see the writes, so a graph that has saved a buffer stays usable.
void broadcast_data(const std::vector<Tensor>& tensors, const Group& group, int root = 0);

/// The ranks' tensors of one shape, stacked.
Tensor stack_of_ranks(const Tensor& tensor, const Group& group);

/// An image's strips are sent channels-last, which is how they mostly lie.
Layout layout_for_travel(const Dims& shape);

}  // namespace plait::distributed
