// Custom functions under `vmap`.

#include <algorithm>
#include <utility>

#include "plait/ops/reduction.h"
#include "plait/ops/views.h"
#include "transforms/batching.h"

namespace plait::func {
namespace {

using autograd::ForwardContext;
using autograd::Outcome;
using Flags = std::vector<bool>;

/// Takes tensors across a vmap's border, so that the same tensor comes out the same each time.
class Crossing {
 public:
  void pair(const Tensors& from, const Tensors& to) {
    for (size_t i = 0; i < from.size(); ++i) known_.emplace_back(from[i], to[i]);
  }

  /// `convert` is given the position of each tensor that is new.
  Tensors operator()(const Tensors& tensors, FunctionRef<Tensor(size_t)> convert) {
    Tensors crossed;
    for (size_t i = 0; i < tensors.size(); ++i) {
      const auto found = std::ranges::find_if(
          known_, [&](const auto& entry) { return entry.first.is_same(tensors[i]); });
      crossed.push_back(!tensors[i].defined()   ? Tensor()
                        : found != known_.end() ? found->second
                                                : convert(i));
      known_.emplace_back(tensors[i], crossed.back());
    }
    return crossed;
  }

 private:
  std::vector<std::pair<Tensor, Tensor>> known_;
};

Flags batched_among(const Batching& level, const Tensors& tensors) {
  Flags flags;
  for (const Tensor& tensor : tensors) flags.push_back(level.is_batched(tensor));
  return flags;
}

/// Without flags, all are samples.
Tensors entered(Batching& level, Tensors tensors, const Flags* are_samples = nullptr) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].defined() && (are_samples == nullptr || (*are_samples)[i])) {
      tensors[i] = level.batched(tensors[i]);
    }
  }
  return tensors;
}

/// The samples of those that are batched, and the others as they are.
Tensors left(const Batching& level, Tensors tensors) {
  for (Tensor& tensor : tensors) {
    if (level.is_batched(tensor)) tensor = level.samples(tensor);
  }
  return tensors;
}

/// A function of all samples. Each of its methods runs the original's under a vmap of its own.
class ForAllSamples final : public autograd::Function {
 public:
  ForAllSamples(std::shared_ptr<autograd::Function> function, Flags is_batched, int64_t size,
                Randomness randomness, uint64_t level)
      : function_(std::move(function)),
        is_batched_(std::move(is_batched)),
        size_(size),
        randomness_(randomness),
        level_(level) {}

  std::string name() const override { return function_->name(); }

  Tensors forward(ForwardContext& context, const Tensors& inputs) override {
    Batching level(size_, randomness_, level_);
    const Tensors given = entered(level, inputs, &is_batched_);
    for (const Tensor& input : given) shapes_.push_back(input.defined() ? input.shape() : Dims());
    ForwardContext own;
    const Tensors outputs = function_->forward(own, given);
    function_->setup_context(own, given, outputs);

    // Every result has samples, even one that is the same for all.
    Tensors results;
    Crossing out;
    out.pair(given, inputs);
    for (const Tensor& output : outputs) {
      results.push_back(
          level.is_batched(output)
              ? out({output}, [&](size_t /*only*/) { return level.samples(output); })[0]
              : level.samples(output).clone(MemoryFormat::Contiguous));
    }
    const auto cross = [&](const Tensors& tensors) {
      return out(tensors, [&](size_t i) { return left(level, {tensors[i]})[0]; });
    };
    is_saved_batched = batched_among(level, own.saved);
    is_saved_for_jvp_batched = batched_among(level, own.saved_for_jvp);
    context = {.saved = cross(own.saved),
               .dirty = cross(own.dirty),
               .materialize_grads = own.materialize_grads,
               .saved_for_jvp = cross(own.saved_for_jvp)};
    for (size_t i = 0; i < outputs.size(); ++i) {
      const auto is_output = [&](const Tensor& tensor) { return tensor.is_same(outputs[i]); };
      if (std::ranges::any_of(own.non_differentiable, is_output)) {
        context.non_differentiable.push_back(results[i]);
      }
    }
    return results;
  }

  Tensors backward(const autograd::BackwardArguments& arguments) override {
    Batching level(size_, randomness_, level_);
    Tensors grads = function_->backward({entered(level, arguments.grads),
                                         entered(level, arguments.saved, &is_saved_batched),
                                         arguments.needs_input_grad});
    for (size_t i = 0; i < std::min(grads.size(), shapes_.size()); ++i) {
      if (!grads[i].defined()) continue;
      grads[i] = level.samples(sum_to_size(grads[i], shapes_[i]));
      if (!is_batched_[i]) grads[i] = grads[i].sum(0);
    }
    return grads;
  }

  Tensors jvp(const autograd::JvpArguments& arguments) override {
    Batching level(size_, randomness_, level_);
    Tensors tangents = function_->jvp({entered(level, arguments.tangents, &is_batched_),
                                       entered(level, arguments.saved, &is_saved_for_jvp_batched)});
    for (Tensor& tangent : tangents) {
      if (tangent.defined()) tangent = level.samples(tangent);
    }
    return tangents;
  }

  Flags is_saved_batched;
  Flags is_saved_for_jvp_batched;

 private:
  std::shared_ptr<autograd::Function> function_;
  Flags is_batched_;
  int64_t size_;
  Randomness randomness_;
  uint64_t level_;
  std::vector<Dims> shapes_;
};

}  // namespace

Outcome Batching::call_for_all_samples(const std::shared_ptr<autograd::Function>& function,
                                       const Tensors& inputs) {
  const auto whole = std::make_shared<ForAllSamples>(function, batched_among(*this, inputs), size_,
                                                     randomness_, number_);
  const Beneath beneath(*this);
  const Tensors given = left(*this, inputs);
  const Outcome outcome = autograd::run_function(whole, given);
  Crossing in;
  in.pair(given, inputs);
  const auto cross = [&](const Tensors& tensors, const Flags* are_samples = nullptr) {
    return in(tensors, [&](size_t i) {
      return are_samples == nullptr || (*are_samples)[i] ? batched(tensors[i]) : tensors[i];
    });
  };
  const ForwardContext& context = outcome.context;
  return {cross(outcome.results),
          {.saved = cross(context.saved, &whole->is_saved_batched),
           .dirty = cross(context.dirty),
           .non_differentiable = cross(context.non_differentiable),
           .materialize_grads = context.materialize_grads,
           .saved_for_jvp = cross(context.saved_for_jvp, &whole->is_saved_for_jvp_batched)}};
}

Outcome Batching::call_rule(autograd::Function& function, const Tensors& inputs,
                            const autograd::BatchedResults& given) {
  PLAIT_CHECK(given.out_dims.size() == given.results.size(),
              "{}.vmap: expected one out_dim for each of {} results, but got {}", function.name(),
              given.results.size(), given.out_dims.size());
  Outcome outcome{given.results};
  for (size_t i = 0; i < given.results.size(); ++i) {
    if (!given.out_dims[i]) continue;
    const Tensor& result = given.results[i];
    PLAIT_CHECK(result.size(*given.out_dims[i]) == size_,
                "{}.vmap: expected {} samples along dimension {} of result {}, but got shape {}",
                function.name(), size_, *given.out_dims[i], i, result.shape());
    outcome.results[i] = batched(movedim(result, *given.out_dims[i], 0));
  }
  const NoGrad no_grad;
  function.setup_context(outcome.context, inputs, outcome.results);
  return outcome;
}

Outcome Batching::call_function(const std::shared_ptr<autograd::Function>& function,
                                const Tensors& inputs) {
  const Flags flags = batched_among(*this, inputs);
  const bool has_samples = std::ranges::count(flags, true) > 0;
  if (!has_samples && randomness_ != Randomness::Different) {
    const Beneath beneath(*this);
    const size_t draws = draws_.size();
    Outcome outcome = autograd::run_function(function, inputs);
    PLAIT_CHECK(randomness_ == Randomness::Same || draws_.size() == draws,
                "{}: called random operation while in randomness error mode; pass "
                "randomness='different' or 'same' to vmap, or draw the numbers outside it",
                function->name());
    return outcome;
  }
  const auto compute = [&] {
    const autograd::OutsideScopes outside(outer_scope_);
    if (!has_samples) return call_for_all_samples(function, inputs);
    const std::optional<autograd::BatchedResults> given = [&] {
      const Beneath beneath(*this);
      return function->vmap({left(*this, inputs), flags, size_, randomness_});
    }();
    return given ? call_rule(*function, inputs, *given) : call_for_all_samples(function, inputs);
  };
  Outcome outcome =
      has_scope_within() ? autograd::record_function(function, inputs, compute) : compute();
  note_twins(outcome.results, inputs);
  return outcome;
}

}  // namespace plait::func
