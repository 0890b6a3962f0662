// How ops on split and on rank-local tensors leave the ordinary way.

#include <algorithm>

#include "autograd/recording.h"
#include "core/execution.h"
#include "core/split.h"
#include "distributed/spatial/proposals.h"
#include "distributed/spatial/rank_local.h"
#include "distributed/spatial/rules.h"
#include "distributed/spatial/split_array.h"
#include "ops/decomposition.h"
#include "plait/grad_mode.h"

namespace plait::distributed {
namespace {

bool is_split(const OpCall& call) {
  return SplitArray::has_been_made && (std::ranges::any_of(call.inputs, is_split_tensor) ||
                                       std::ranges::any_of(call.destinations, is_split_tensor));
}

/// It stands above autograd, which must see no refused op.
class Admission final : public Interceptor {
  bool claims(const OpCall& call) const override {
    return !call.is_view() && any_rank_local(call.inputs) && !is_split(call);
  }

  TensorList intercept(OpCall& call) override {
    const bool records = gains_gradient(call);
    if (records && call.op.gradient() == Gradient::Decomposed) return pass_down(call);
    const Locality locality = locality_after(call.op, call.inputs, call.destinations,
                                             call.results[0].layout.shape, records);
    TensorList outputs = pass_down(call);
    for (const Tensor& output : outputs) set_locality(output, locality);
    return outputs;
  }
};

/// For a call on tensors that the user takes to be ordinary.
TensorList run_gathered(const OpCall& call) {
  const NoGrad no_grad;
  const Proposals none;
  TensorList inputs;
  for (const Tensor& input : call.inputs) inputs.push_back(tiled_as(input, nullptr));
  return deliver(plait::apply(call.op, inputs), call.destinations);
}

class OnTiles final : public Interceptor {
  bool claims(const OpCall& call) const override {
    if (!SplitArray::has_been_made) return false;
    if (call.is_view()) return !Proposals::in_force().empty() && is_split(call);
    return is_split(call) ||
           (!call.is_in_place() && proposed_tiling(call.op, call.inputs, call.results));
  }

  TensorList intercept(OpCall& call) override {
    TensorList outputs = call.is_view() ? pass_down(call) : compute(call);
    propose(outputs[0]);
    return outputs;
  }

  static TensorList compute(const OpCall& call) {
    const auto is_meant = [](const Tensor& tensor) {
      return is_split_tensor(tensor) && !is_split_incidentally(tensor);
    };
    const bool is_incidental = std::ranges::none_of(call.inputs, is_meant) &&
                               std::ranges::none_of(call.destinations, is_meant);
    TensorList outputs;
    try {
      outputs = run_on_tiles(call.op, call.inputs, call.results, call.destinations);
    } catch (const SplitRefusal&) {
      if (!is_incidental) throw;
      outputs = run_gathered(call);
    }
    count_writes(call.destinations);
    for (const Tensor& output : outputs) {
      if (is_split_tensor(output)) SplitArray::of(output).is_incidental = is_incidental;
    }
    return outputs;
  }
};

Admission admission;
OnTiles on_tiles;
const Standing kAdmission(Tier::Admission, admission);
const Standing kOnTiles(Tier::Placement, on_tiles);

}  // namespace
}  // namespace plait::distributed
