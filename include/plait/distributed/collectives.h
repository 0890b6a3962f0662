#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "plait/distributed/group.h"
#include "plait/tensor.h"

// Every member of the group must start the same collectives in the same order. Ranks are the
// group's own. Tensors may have any dtype and strides, and autograd does not follow these calls.

namespace plait::distributed {

/// NaN wins in Min and Max. Half types are combined in float32.
enum class ReduceOp : uint8_t { Sum, Average, Product, Min, Max, BitAnd, BitOr, BitXor };

/// Communication that has been started. Its inputs have been read, and may be written again.
class [[nodiscard]] Work {
 public:
  class State;
  /// For plait's own use.
  explicit Work(std::shared_ptr<State> state) : state_(std::move(state)) {}

  /// Returns once the outputs are written. `timeout` replaces the group's.
  void wait(std::optional<Seconds> timeout = {}) const;
  /// Never waits for other ranks. If it returns true, the outputs are written.
  bool is_completed() const;
  /// The rank that a receive got its message from, once it has been waited for.
  int source_rank() const;

 private:
  std::shared_ptr<State> state_;
};

Work all_reduce(const Tensor& tensor, ReduceOp op = ReduceOp::Sum, const Group& group = {});
/// Only the tensor of `root` changes.
Work reduce(const Tensor& tensor, int root, ReduceOp op = ReduceOp::Sum, const Group& group = {});
Work broadcast(const Tensor& tensor, int root, const Group& group = {});
/// The same for several tensors in one operation.
Work broadcast(const std::vector<Tensor>& tensors, int root, const Group& group = {});

// Each list has a tensor for each rank, and their shapes may differ.
Work all_gather(const std::vector<Tensor>& outputs, const Tensor& input, const Group& group = {});
/// The list is empty on the other ranks, as in `scatter`.
Work gather(const std::vector<Tensor>& outputs, const Tensor& input, int root,
            const Group& group = {});
Work scatter(const Tensor& output, const std::vector<Tensor>& inputs, int root,
             const Group& group = {});
Work reduce_scatter(const Tensor& output, const std::vector<Tensor>& inputs,
                    ReduceOp op = ReduceOp::Sum, const Group& group = {});
Work all_to_all(const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs,
                const Group& group = {});
Work barrier(const Group& group = {});

/// Messages between two ranks with one tag arrive in order. The receiver throws if the dtype or the
/// number of elements differs from its own.
Work send(const Tensor& tensor, int destination, const Group& group = {}, int tag = 0);
/// Without `source`, from whichever rank sends first.
Work receive(const Tensor& tensor, std::optional<int> source, const Group& group = {}, int tag = 0);

}  // namespace plait::distributed
