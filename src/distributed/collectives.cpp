#include "plait/distributed/collectives.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <utility>

#include "core/check.h"
#include "core/dispatch.h"
#include "distributed/communicate.h"
#include "plait/ops/creation.h"

namespace plait::distributed {
namespace {

using Kind = Step::Kind;
using Tensors = std::vector<Tensor>;

Plan plan_for(std::string_view op, const Group& group) {
  return {std::string(op), joined(op, group)};
}

std::string describe_all(const Tensors& tensors) {
  std::string text;
  for (const Tensor& tensor : tensors) text += (text.empty() ? "" : ", ") + describe(tensor);
  return text;
}

std::string count_of(const Tensor& tensor) {
  return fmt::format("{} elements of {}", tensor.numel(), tensor.dtype());
}

/// The rank's number in the world, for messages.
int checked_rank(const Plan& plan, int rank) {
  PLAIT_CHECK_AS(ValueError, rank >= 0 && rank < plan.group->size(),
                 "{}: expected a rank from 0 to {}, but got {}", plan.name, plan.group->size() - 1,
                 rank);
  return plan.group->members[rank];
}

void check_list(const Plan& plan, const Tensors& tensors, bool is_needed = true) {
  const int expected = is_needed ? plan.group->size() : 0;
  PLAIT_CHECK_AS(ValueError, std::ssize(tensors) == expected,
                 "{}: expected a list of {} tensors on this rank, but got {}", plan.name, expected,
                 tensors.size());
}

/// The place of `tensor` in the slot of `own`, which stays on this rank.
Plan::Slot same_slot(const Plan& plan, Plan::Slot slot, const Tensor& own, const Tensor& tensor) {
  PLAIT_CHECK_AS(ValueError, tensor.numel() == own.numel() && tensor.dtype() == own.dtype(),
                 "{}: expected this rank's entry to hold {}, but got {}", plan.name, count_of(own),
                 count_of(tensor));
  slot.layout = {tensor.shape(), Layout::contiguous(tensor.shape()).strides, slot.layout.offset};
  return slot;
}

/// Sets the plan up for a reduction, and returns the step for it, without a size.
Step reduction(Plan& plan, Kind kind, ReduceOp op, const Tensors& tensors) {
  constexpr std::array kNames = {"SUM", "AVG", "PRODUCT", "MIN", "MAX", "BAND", "BOR", "BXOR"};
  const char* name = kNames.at(static_cast<size_t>(op));
  const DType dtype = tensors[0].dtype();
  for (const Tensor& tensor : tensors) {
    PLAIT_CHECK_AS(ValueError, tensor.dtype() == dtype,
                   "{}: expected tensors of one dtype, but got {} and {}", plan.name, dtype,
                   tensor.dtype());
  }
  PLAIT_CHECK_AS(
      ValueError,
      !is_float8(dtype) && (!is_complex(dtype) || op == ReduceOp::Sum || op == ReduceOp::Average),
      "{}: expected a dtype that has a {}, but got {}", plan.name, name, dtype);
  const bool is_float = is_differentiable(dtype);
  PLAIT_CHECK(is_float ? op < ReduceOp::BitAnd : op != ReduceOp::Average,
              "{}: expected {} tensor for {}, but got {}", plan.name,
              is_float ? "an integer" : "a floating-point", name, dtype);
  plan.signature = fmt::format("{}, {}", name, describe_all(tensors));
  if (op == ReduceOp::Average) plan.divisor = plan.group->size();
  if (op == ReduceOp::Average) op = ReduceOp::Sum;
  if (dtype != DType::Bool)
    return {kind, 0, 0, 0, is_float ? compute_dtype(real_dtype(dtype)) : dtype, op};
  return {kind, 0, 0, 0, DType::UInt8, op == ReduceOp::Sum ? ReduceOp::Max : op};
}

/// A slot for the input of a reduction, which takes a complex element for two real ones.
Plan::Slot room_for(Plan& plan, const Tensor& input, const Step& step) {
  return plan.add(Layout::contiguous(input.shape()),
                  input.is_complex() ? input.dtype() : step.dtype);
}

/// Sends `inputs[r]` to rank r, and receives `outputs[r]` from it, where those are defined.
Work exchange(Plan plan, const Tensors& outputs, const Tensors& inputs) {
  Tensors read;
  Tensors written;
  for (int peer = 0; peer < plan.group->size(); ++peer) {
    const Tensor& input = inputs[peer];
    const Tensor& output = outputs[peer];
    const bool stays = peer == plan.group->rank;
    if (input.defined()) {
      read.push_back(input);
      const Plan::Slot& slot = plan.inputs.emplace_back(plan.add(input));
      if (!stays) plan.add_message(Kind::Send, slot, peer, Plan::kCollective, count_of(input));
    }
    if (!output.defined()) continue;
    written.push_back(output);
    const Plan::Slot& slot = plan.outputs.emplace_back(
        stays ? same_slot(plan, plan.inputs.back(), input, output) : plan.add(output));
    if (!stays) plan.add_message(Kind::Receive, slot, peer, Plan::kCollective, count_of(output));
  }
  return start(std::move(plan), read, written);
}

/// A list with only the entry of `root`.
Tensors only_at(Plan& plan, int root, const Tensor& tensor) {
  plan.signature = fmt::format("root {}", checked_rank(plan, root));
  Tensors list(plan.group->size());
  list[root] = tensor;
  return list;
}

Work message(Kind kind, const Tensor& tensor, std::optional<int> peer, const Group& group,
             int tag) {
  const bool sends = kind == Kind::Send;
  Plan plan = plan_for(sends ? "send" : "recv", group);
  const std::string other =
      peer ? fmt::format("rank {}", checked_rank(plan, *peer)) : std::string("any rank");
  PLAIT_CHECK_AS(ValueError, peer != plan.group->rank && plan.group->size() > 1,
                 "{}: expected another rank than this one, but got {} in a group of {}", plan.name,
                 other, plan.group->size());
  PLAIT_CHECK_AS(ValueError, tag >= 0, "{}: expected a tag from 0 up, but got {}", plan.name, tag);
  plan.is_collective = false;
  plan.signature =
      fmt::format("{} {} {}, tag {}", describe(tensor), sends ? "to" : "from", other, tag);
  const Plan::Slot& slot = (sends ? plan.inputs : plan.outputs).emplace_back(plan.add(tensor));
  plan.add_message(kind, slot, peer.value_or(Step::kAnyRank), tag, count_of(tensor));
  return sends ? start(std::move(plan), {tensor}, {}) : start(std::move(plan), {}, {tensor});
}

Work start_all_reduce(Plan plan, const Tensors& outputs, const Tensors& inputs, ReduceOp op) {
  Step step = reduction(plan, Kind::AllReduce, op, inputs);
  for (const Tensor& input : inputs) {
    plan.inputs.push_back(room_for(plan, input, step));
  }
  plan.outputs = plan.inputs;
  step.bytes = plan.bytes;
  plan.moves.push_back({step, 0});
  return start(std::move(plan), inputs, outputs);
}

/// The places in `owners` from `first` up to `end`, for each owner among them.
std::map<int, std::vector<size_t>> by_owner(const std::vector<int>& owners, size_t first,
                                            size_t end) {
  std::map<int, std::vector<size_t>> places;
  for (size_t i = first; i < end; ++i) places[owners[i]].push_back(i);
  return places;
}

Work start_sharing(Plan plan, const Tensors& tensors,
                   const std::map<int, std::vector<size_t>>& places) {
  Tensors read;
  Tensors written;
  for (const auto& [owner, owned] : places) {
    const int64_t first_byte = plan.bytes;
    const bool sends = owner == plan.group->rank;
    plan.signature += fmt::format("{}from {}:", plan.signature.empty() ? "" : "; ", owner);
    for (const size_t i : owned) {
      plan.signature += " " + describe(tensors[i]);
      const Plan::Slot slot = plan.add(tensors[i]);
      if (!sends && plan.group->is_dry) continue;
      (sends ? plan.inputs : plan.outputs).push_back(slot);
      (sends ? read : written).push_back(tensors[i]);
    }
    plan.moves.push_back({{Kind::Broadcast, plan.bytes - first_byte, owner}, first_byte});
  }
  return start(std::move(plan), read, written);
}

}  // namespace

Work reduce_to_owners(std::string_view name, const Tensors& outputs, const Tensors& inputs,
                      const std::vector<int>& owners, int divisor, const Group& group) {
  Plan plan = plan_for(name, group);
  plan.is_internal = true;
  Step step = reduction(plan, Kind::Reduce, ReduceOp::Average, inputs);
  plan.divisor = divisor;
  Tensors read;
  Tensors written;
  for (const auto& [owner, owned] : by_owner(owners, 0, owners.size())) {
    const int64_t first_byte = plan.bytes;
    for (const size_t i : owned) {
      read.push_back(inputs[i]);
      plan.inputs.push_back(room_for(plan, inputs[i], step));
      if (!outputs[i].defined()) continue;
      written.push_back(outputs[i]);
      plan.outputs.push_back(plan.inputs.back());
    }
    step.kind = owner == kEveryRank ? Kind::AllReduce : Kind::Reduce;
    step.bytes = plan.bytes - first_byte;
    step.peer = std::max(owner, 0);
    plan.moves.push_back({step, first_byte});
    if (owner != kEveryRank) plan.signature += fmt::format(", {} bytes to {}", step.bytes, owner);
  }
  return start(std::move(plan), read, written);
}

void share_from_owners(std::string_view name, const Tensors& tensors,
                       const std::vector<int>& owners, const Group& group) {
  // One part is copied while another travels, and no more than two take memory.
  constexpr int64_t kPartBytes = int64_t{16} << 20;
  Plan plan = plan_for(name, group);
  plan.is_internal = true;
  std::optional<Work> previous;
  for (size_t first = 0, end = 0; group.size() > 1 && first < tensors.size(); first = end) {
    for (int64_t bytes = 0; end < tensors.size() && bytes < kPartBytes; ++end) {
      bytes += tensors[end].numel() * itemsize(tensors[end].dtype());
    }
    const Work next = start_sharing(plan, tensors, by_owner(owners, first, end));
    if (previous) previous->wait();
    previous = next;
  }
  if (previous) previous->wait();
}

Work all_reduce_together(std::string_view name, const Tensors& outputs, const Tensors& inputs,
                         ReduceOp op, const Group& group) {
  Plan plan = plan_for(name, group);
  plan.is_internal = true;
  return start_all_reduce(std::move(plan), outputs, inputs, op);
}

Work all_reduce(const Tensor& tensor, ReduceOp op, const Group& group) {
  return start_all_reduce(plan_for("all_reduce", group), {tensor}, {tensor}, op);
}

Work reduce(const Tensor& tensor, int root, ReduceOp op, const Group& group) {
  Plan plan = plan_for("reduce", group);
  Step step = reduction(plan, Kind::Reduce, op, {tensor});
  plan.signature += fmt::format(", root {}", checked_rank(plan, root));
  plan.inputs = {room_for(plan, tensor, step)};
  step.bytes = plan.bytes;
  step.peer = root;
  plan.moves.push_back({step, 0});
  if (plan.group->rank != root) return start(std::move(plan), {tensor}, {});
  plan.outputs = plan.inputs;
  return start(std::move(plan), {tensor}, {tensor});
}

Work reduce_scatter(const Tensor& output, const Tensors& inputs, ReduceOp op, const Group& group) {
  Plan plan = plan_for("reduce_scatter", group);
  check_list(plan, inputs);
  Step step = reduction(plan, Kind::Reduce, op, inputs);
  for (const Tensor& input : inputs) {
    const Plan::Slot& slot = plan.inputs.emplace_back(room_for(plan, input, step));
    step.bytes = slot.bytes();
    plan.moves.push_back({step, slot.first_byte()});
    ++step.peer;
  }
  const int own = plan.group->rank;
  plan.outputs = {same_slot(plan, plan.inputs[own], inputs[own], output)};
  return start(std::move(plan), inputs, {output});
}

Work broadcast(const Tensors& tensors, int root, const Group& group) {
  Plan plan = plan_for("broadcast", group);
  plan.signature = fmt::format("root {}, {}", checked_rank(plan, root), describe_all(tensors));
  const bool sends = plan.group->rank == root || plan.group->is_dry;
  for (const Tensor& tensor : tensors) {
    (sends ? plan.inputs : plan.outputs).push_back(plan.add(tensor));
  }
  plan.moves.push_back({{Kind::Broadcast, plan.bytes, root}, 0});
  return sends ? start(std::move(plan), tensors, {}) : start(std::move(plan), {}, tensors);
}

Work broadcast(const Tensor& tensor, int root, const Group& group) {
  return broadcast(Tensors{tensor}, root, group);
}

void broadcast_data(const Tensors& tensors, const Group& group, int root) {
  Tensors data;
  for (const Tensor& tensor : tensors) data.push_back(tensor.data());
  if (!data.empty()) broadcast(data, root, group).wait();
}

Work all_gather(const Tensors& outputs, const Tensor& input, const Group& group) {
  Plan plan = plan_for("all_gather", group);
  check_list(plan, outputs);
  const bool are_alike = std::ranges::all_of(outputs, [&](const Tensor& output) {
    return output.shape() == outputs[0].shape() && output.dtype() == outputs[0].dtype();
  });
  plan.signature = are_alike ? describe(outputs[0]) : describe_all(outputs);
  for (int root = 0; root < plan.group->size(); ++root) {
    const Plan::Slot& slot = plan.outputs.emplace_back(plan.add(outputs[root]));
    if (!are_alike)
      plan.moves.push_back({{Kind::Broadcast, slot.bytes(), root}, slot.first_byte()});
  }
  if (are_alike) plan.moves.push_back({{Kind::AllGather, plan.outputs[0].bytes()}, 0});
  const int own = plan.group->rank;
  plan.inputs = {same_slot(plan, plan.outputs[own], outputs[own], input)};
  return start(std::move(plan), {input}, outputs);
}

Tensor stack_of_ranks(const Tensor& tensor, const Group& group) {
  Plan plan = plan_for("all_gather", group);
  plan.signature = describe(tensor);
  Dims shape = tensor.shape();
  shape.insert(shape.begin(), plan.group->size());
  Tensor stacked = empty(shape, {tensor.dtype(), tensor.device()});
  plan.outputs = {plan.add(stacked)};
  plan.inputs = {{plan.outputs[0].layout.selected(0, plan.group->rank), tensor.dtype()}};
  plan.moves.push_back({{Kind::AllGather, plan.inputs[0].bytes()}, 0});
  start(std::move(plan), {tensor}, {stacked}).wait();
  return stacked;
}

Work gather(const Tensors& outputs, const Tensor& input, int root, const Group& group) {
  Plan plan = plan_for("gather", group);
  const Tensors inputs = only_at(plan, root, input);
  check_list(plan, outputs, plan.group->rank == root);
  return exchange(std::move(plan), outputs.empty() ? Tensors(inputs.size()) : outputs, inputs);
}

Work scatter(const Tensor& output, const Tensors& inputs, int root, const Group& group) {
  Plan plan = plan_for("scatter", group);
  const Tensors outputs = only_at(plan, root, output);
  check_list(plan, inputs, plan.group->rank == root);
  return exchange(std::move(plan), outputs, inputs.empty() ? Tensors(outputs.size()) : inputs);
}

Work all_to_all(const Tensors& outputs, const Tensors& inputs, const Group& group) {
  Plan plan = plan_for("all_to_all", group);
  check_list(plan, outputs);
  check_list(plan, inputs);
  return exchange(std::move(plan), outputs, inputs);
}

Work barrier(const Group& group) { return start(plan_for("barrier", group), {}, {}); }

Work send(const Tensor& tensor, int destination, const Group& group, int tag) {
  return message(Kind::Send, tensor, destination, group, tag);
}

Work receive(const Tensor& tensor, std::optional<int> source, const Group& group, int tag) {
  return message(Kind::Receive, tensor, source, group, tag);
}

}  // namespace plait::distributed
