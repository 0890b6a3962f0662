#include "transforms/batching.h"

#include <algorithm>
#include <utility>

#include "autograd/history.h"
#include "autograd/recording.h"
#include "core/allocation.h"
#include "core/autocast_state.h"
#include "core/deferral.h"
#include "core/pairs.h"
#include "core/split.h"
#include "ops/decomposition.h"
#include "ops/shape/strided.h"
#include "plait/ops/complex.h"
#include "plait/ops/views.h"

namespace plait::func {
namespace {

constexpr const char* kRefusal =
    "expected a tensor with values of its own, but got one that stands for every sample of a vmap. "
    "Within the function such a tensor has no item(), bool(), NumPy array or shape that depends on "
    "its values (use where() in place of `if` and of masks); outside, only what it returned is "
    "valid";

/// Marks a storage that stands for the same samples as another. If a vmap within gave one of them
/// more samples, the other would miss the write.
struct Twin final : StandIn {
  using StandIn::StandIn;
};

Tensor whole_of(const Tensor& tensor) {
  const Tensor* base = base_of(tensor);
  return base != nullptr ? *base : tensor;
}

}  // namespace

struct Batching::Samples final : Annex {
  Samples(uint64_t scope, const Tensor& tensor, Tensor all)
      : Annex(scope),
        branches{{tensor.impl().branch, std::move(all)}},
        layout(tensor.impl().layout) {}

  /// With the derivatives of the tensor's branch.
  const Tensor& values_for(const Tensor& tensor) {
    const TensorImpl& impl = tensor.impl();
    for (const auto& [branch, values] : branches) {
      if (branch == impl.branch) return values;
    }
    const Tensor& first = branches.front().second;
    return branches.emplace_back(impl.branch, impl.hides_writes ? first.data() : first.detach())
        .second;
  }

  std::vector<std::pair<uint64_t, Tensor>> branches;
  /// Where one sample lies in the storage that has this annex.
  Layout layout;
  /// Whether they are a copy of an input whose samples share elements.
  bool is_copy = false;
};

void Batching::hold(const Tensor& tensor, const Tensor& samples) {
  tensor.impl().storage->stand_in_for(samples.impl().storage, kRefusal);
  attach(tensor, std::make_unique<Samples>(number_, tensor, samples));
}

Tensor Batching::stand_in(const Tensor& samples) {
  const Layout& all = samples.impl().layout;
  Layout one{{all.shape.begin() + 1, all.shape.end()},
             {all.strides.begin() + 1, all.strides.end()}};
  auto storage = std::make_shared<Storage>(one.extent() * itemsize(samples.dtype()),
                                           samples.device(), Backing::Placeholder);
  Tensor result(std::make_shared<TensorImpl>(std::move(storage), std::move(one), samples.dtype()));
  hold(result, samples);
  return result;
}

Tensor Batching::batched(const Tensor& samples) {
  PLAIT_CHECK_AS(NotImplementedError, !is_split_tensor(samples),
                 "vmap: expected no tensor that is split over ranks; use mesh.gather() first");
  if (!may_overlap_itself(samples.impl().layout)) return stand_in(samples);
  // The gradient of a view could not tell samples apart that share their elements.
  Tensor result = stand_in(samples.clone(MemoryFormat::Contiguous));
  static_cast<Samples&>(*annex_of(result)).is_copy = true;
  return result;
}

Tensor Batching::view_of_samples(const Tensor& tensor) const {
  auto& held = static_cast<Samples&>(*annex_of(tensor));
  Tensor values = held.values_for(tensor);
  const Layout& layout = tensor.impl().layout;
  const auto view_of_each = [&](const Layout& one) {
    const Layout& all = values.impl().layout;
    return restrided(values, {prefixed(size_, one.shape), prefixed(all.strides[0], one.strides),
                              all.offset + one.offset});
  };
  if (tensor.dtype() != values.dtype() &&
      real_dtype(tensor.dtype()) == real_dtype(values.dtype())) {
    if (tensor.is_complex()) return view_as_complex(view_of_each(paired(layout)));
    values = view_as_real(values);
    return view_of_each(layout);
  }
  if (tensor.dtype() != values.dtype()) {
    PLAIT_CHECK_AS(NotImplementedError, itemsize(tensor.dtype()) == itemsize(values.dtype()),
                   "vmap: cannot view a batched {} tensor as {}, which has another width",
                   values.dtype(), tensor.dtype());
    values = values.detach();
    values.impl().dtype = tensor.dtype();
  }
  return layout == held.layout ? values : view_of_each(layout);
}

Tensor Batching::all_values(const Tensor& tensor) const {
  return is_batched(tensor) ? samples(tensor) : tensor;
}

Tensor Batching::samples(const Tensor& tensor) const {
  if (!is_batched(tensor)) return tensor.expand(prefixed(size_, tensor.shape()));
  const History& history = tensor.impl().history;
  const bool was_viewed_without_gradients = history.base.defined() && !history.follows_base;
  return was_viewed_without_gradients ? alias(view_of_samples(tensor)) : view_of_samples(tensor);
}

void Batching::note_twins(const Tensors& results, const Tensors& inputs) const {
  for (const Tensor& result : results) {
    for (const Tensor& input : inputs) {
      if (!is_batched(result) || !is_batched(input)) continue;
      Storage& first = *result.impl().storage;
      Storage& second = *input.impl().storage;
      const std::shared_ptr<Storage> values = first.stand_in()->values();
      if (&first == &second || values != second.stand_in()->values()) continue;
      first.stand_in_for(std::make_unique<Twin>(values, kRefusal));
      second.stand_in_for(std::make_unique<Twin>(values, kRefusal));
    }
  }
}

void Batching::note_detach(const Tensor& source) {
  Storage& storage = *source.impl().storage;
  if (is_batched(source) || !is_differentiable(source.dtype()) ||
      !storage.annexes().is_younger_than(began_))
    return;
  detached_from_.emplace(&storage, whole_of(source).shared_impl());
}

Tensor Batching::carrier_for(std::string_view op, const Tensor& destination) const {
  Tensor carrier = whole_of(destination);
  const auto [first, last] = detached_from_.equal_range(destination.impl().storage.get());
  for (auto entry = first; entry != last; ++entry) {
    const Tensor source(entry->second.lock());
    if (!source.defined() || source.is_same(carrier) ||
        source.impl().storage != carrier.impl().storage)
      continue;
    PLAIT_CHECK_AS(NotImplementedError, !source.requires_grad() || !carrier.requires_grad(),
                   "{}: cannot write different values for each sample of a vmap into memory that "
                   "two tensors with separate gradients share; clone() it first",
                   op);
    // Without a gradient, it is the older branch that may have a tangent.
    if (source.requires_grad() ||
        (!carrier.requires_grad() && source.impl().branch < carrier.impl().branch)) {
      carrier = source;
    }
  }
  return carrier;
}

void Batching::make_batched(std::string_view op, const Tensor& destination) {
  Storage& storage = *destination.impl().storage;
  PLAIT_CHECK(storage.annexes().is_younger_than(began_) && !storage.is_borrowed(),
              "{}: cannot write different values for each sample of a vmap into a tensor of shape "
              "{}, which all samples share, as it is from outside the function or has an array's "
              "memory; use an op that is not in place, or a clone(). Batch norm needs eval() or "
              "track_running_stats=False",
              op, destination.shape());
  PLAIT_CHECK_AS(NotImplementedError, dynamic_cast<const Twin*>(storage.stand_in()) == nullptr,
                 "{}: cannot write different values for each sample of a vmap into memory that a "
                 "custom function's result shares with its input; clone() it first",
                 op);
  const Tensor base = carrier_for(op, destination);
  const Layout whole = whole_storage(base);
  const Tensor values = alias(base, whole);
  values.impl().hides_writes = false;
  const Tensor copies = values.expand({size_, whole.numel()}).clone(MemoryFormat::Contiguous);
  if (base.requires_grad()) {
    const GradMode history_is_kept(true);
    const Layout& part = base.impl().layout;
    restrided(copies,
              {prefixed(size_, part.shape), prefixed(whole.numel(), part.strides), part.offset})
        .copy_(base);
  }
  {
    // Deferred ops would no longer find the storage's own memory.
    const Eagerly is_no_read;
    storage.settle(Access::Write);
  }
  hold(values, copies);
}

bool Batching::draws_anew(const Op& op) const {
  return op.is_random() && randomness_ != Randomness::Same &&
         draws_.contains(*op.clone()->random_stream());
}

bool Batching::claims(const OpCall& call) const {
  const auto is_own = [&](const Tensor& tensor) { return is_batched(tensor); };
  return !call.is_view() && (std::ranges::any_of(call.inputs, is_own) ||
                             std::ranges::any_of(call.destinations, is_own) || draws_anew(call.op));
}

Batch Batching::batch_for(const OpCall& call) {
  Batch batch{.size = size_,
              .results = call.results,
              .device = call.backend->device(),
              .draws_differently = draws_anew(call.op)};
  PLAIT_CHECK(!batch.draws_differently || randomness_ == Randomness::Different,
              "{}: called random operation while in randomness error mode; pass "
              "randomness='different' or 'same' to vmap, or draw the numbers outside it",
              call.op.name());
  for (const Tensor& destination : call.destinations) {
    if (!is_batched(destination)) make_batched(call.op.name(), destination);
    PLAIT_CHECK(!static_cast<const Samples&>(*annex_of(destination)).is_copy,
                "{}: more than one element of the written-to tensor refers to a single memory "
                "location, as vmap was given an expanded tensor; clone() it first",
                call.op.name());
    batch.destinations.push_back(view_of_samples(destination));
  }
  for (const Tensor& input : call.inputs) {
    batch.is_batched.push_back(is_batched(input));
    batch.inputs.push_back(is_batched(input) ? samples(input) : input);
  }
  // A rule's results are copied into the destinations, and autograd may have saved the inputs.
  const bool is_copied = call.is_in_place() && !call.op.program_use();
  for (size_t i = 0; is_copied && i < call.inputs.size(); ++i) {
    if (is_overwritten(call.inputs[i], call.destinations) &&
        std::ranges::any_of(batch.inputs, may_be_differentiated)) {
      batch.inputs[i] = batch.inputs[i].clone();
    }
  }
  return batch;
}

TensorList Batching::compute(const OpCall& call, const Batch& batch) const {
  if (batch.batches_only({}) && !batch.draws_differently) {
    const Beneath beneath(*this);
    TensorList results = plait::apply(call.op, batch.inputs);
    for (Tensor& result : results) result = samples(result);
    return results;
  }
  if (size_ > 0) {
    const Beneath beneath(*this);
    if (TensorList results = call.op.vmap(batch); !results.empty()) return results;
  }
  TensorList inputs(call.inputs.begin(), call.inputs.end());
  for (Tensor& input : inputs) {
    if (is_overwritten(input, call.destinations)) input = input.clone();
  }
  TensorList results = call.op.decompose(inputs);
  const Beneath beneath(*this);
  for (Tensor& result : results) result = samples(result);
  if (!results.empty()) return results;
  PLAIT_CHECK_AS(NotImplementedError, !batch.draws_differently || size_ == 0,
                 "{}: cannot draw different numbers for each sample of a vmap", call.op.name());
  return batch.one_by_one(call.op);
}

TensorList Batching::run(const OpCall& call) {
  const autograd::OutsideScopes outside(outer_scope_);
  const AutocastPause dtypes_are_settled;
  const Batch batch = [&] {
    const Beneath beneath(*this);
    return batch_for(call);
  }();
  TensorList results = compute(call, batch);

  const Beneath beneath(*this);
  if (call.is_in_place()) {
    for (size_t i = 0; i < results.size(); ++i) {
      if (!results[i].is_same(batch.destinations[i])) batch.destinations[i].copy_(results[i]);
    }
    return {call.destinations.begin(), call.destinations.end()};
  }
  // Each sample gets the strides that it would have alone, so that the same views exist.
  ResultSpecs specs;
  for (size_t i = 0; i < results.size(); ++i) specs.push_back(batch.result(i));
  results = conformed(std::move(results), specs, batch.inputs);
  for (ResultSpec& spec : call.results) spec.packing = Packing::Never;
  TensorList batched =
      allocate_results(call.op, call.inputs, call.results, *call.backend, Backing::Placeholder);
  for (size_t i = 0; i < results.size(); ++i) hold(batched[i], results[i]);
  return batched;
}

TensorList Batching::intercept(OpCall& call) {
  refuse_communication(call, "vmap");
  return has_scope_within() ? record(call, [&] { return run(call); }) : run(call);
}

}  // namespace plait::func
